"""Shares a block's agents among threads. Each agent's arithmetic is the same however they split."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from saddlenet._engine.wiring import Wiring

T = TypeVar("T")
R = TypeVar("R")
AGENT_COST = 4  # an agent's own step, in links
LEAST_WORK = 15_000  # links × p in a thread's round; with less, meeting costs more than it saves
PATIENCE = 0.02  # seconds of work from which to judge whether the cores were free
_crowded_until = 0.0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split(wiring: Wiring, dimension: int, threads: int | None) -> list[tuple[int, int]]:
    """Spans of agents with equal work, one for each thread. None chooses the number."""
    work = wiring.links + AGENT_COST * wiring.agents
    if threads is None:
        threads = work * dimension // LEAST_WORK
        threads = min(threads, cores()) if threads > 1 else 1
    if threads == 1:
        return [(0, wiring.agents)]
    before = wiring.first_link + AGENT_COST * np.arange(wiring.agents + 1)
    cuts = np.searchsorted(before, np.arange(threads + 1) * work // threads)
    return list(pairwise(sorted(set(cuts.tolist()))))


def side_by_side(work: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """`work` on each of the items, which need nothing from each other."""
    if min(workers, len(items)) <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def crowded() -> bool:
    """Whether other work has just held the cores, so that threads in step would mostly wait."""
    return time.monotonic() < _crowded_until


def in_step(work: Callable[[T], None], items: Sequence[T]) -> None:
    """`work` on all the items at once. They wait for each other, so a pool would not do."""
    global _crowded_until
    began, used = time.monotonic(), time.process_time()
    failures: list[BaseException] = []

    def guarded(item: T) -> None:
        try:
            work(item)
        except BaseException as error:
            failures.append(error)

    others = [threading.Thread(target=guarded, args=(item,)) for item in items[1:]]
    for thread in others:
        thread.start()
    guarded(items[0])
    for thread in others:
        thread.join()
    taken = time.monotonic() - began
    if taken > PATIENCE and time.process_time() - used < 0.6 * len(items) * taken:
        _crowded_until = began + 20 * taken
    if failures:
        raise failures[0]
