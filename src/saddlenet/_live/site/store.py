"""A site's state folder: its lock, its checkpoint and its status."""

import json
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._algorithms.migration import is_version_1, upgrade_memory
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header, write_atomically
from saddlenet._live.config import Config
from saddlenet._live.transport.terms import difference


def _as_the_engine_keeps_it(header: Header, arrays: Arrays) -> None:
    arrays["seat.rounds"], arrays["seat.last_sent"] = arrays["seat.rounds"]
    arrays["seat.samples"] = np.array([header["ledger"]["counts"].get("learned", 0)])
    missed = arrays.pop("seat.missed")
    sent = np.full_like(missed, arrays["seat.last_sent"])
    arrays["seat.faults.counts"] = np.column_stack([sent, missed])


def _with_held_rows_apart(header: Header, arrays: Arrays) -> None:
    batch, rounds = header["batch"], int(arrays["seat.last_sent"])
    ready: list[Header] = []
    if row := batch.pop("ahead"):  # it is encoded, and in the lags, already
        features = arrays["batch.ahead"].tolist() if "batch.ahead" in arrays else None
        sample = {name: row[name] for name in ("observed", "target", "reason")}
        place = {name: row[name] for name in ("line", "time", "round")}
        ready.append(place | {"sample": sample | {"features": features}})
    reach = max([rounds + batch["flags"][0], *(row["round"] for row in ready)])
    timed = header["terms"]["clock"] != '["", "", false]'
    header["arrivals"] = {
        "ready": ready,
        "reach": [reach * timed, None],
        "repeats": {"has_all": False},
    }
    batch |= {"flags": [*batch["flags"], False], "rows": len(arrays["batch.targets"])}
    header["ledger"]["lags"] = header.pop("lags")
    header |= {"neighbours": header["terms"].pop("neighbours"), "joined_at": 0, "config": None}


def _with_the_default_redesigned(header: Header, arrays: Arrays) -> None:
    if not is_version_1(arrays, "seat."):
        return
    told = upgrade_memory(arrays, "seat.", np.zeros(len(header["neighbours"]), np.int64))
    arrays["seat.outbox"] = np.stack(2 * [np.hstack(list(told.values()))])
    arrays["seat.link_outbox"] = np.stack(2 * [arrays["seat.link_state.price"]])
    header["outdated"] = ["constants", "message fields"]  # terms that are stored as digests


_TO_VERSION_2 = _as_the_engine_keeps_it, _with_held_rows_apart, _with_the_default_redesigned
FORMAT = Format("agent checkpoint", {2: _TO_VERSION_2})
CHECKPOINT, STATUS, LOCK = "checkpoint.npz", "status.json", "lock"
_LOCK_TRIES = 5  # `saddlenet status` holds the lock for an instant, to see if anyone does


class Store:
    def __init__(
        self, folder: Path, config: Config, terms: Mapping[str, Any], resources: ExitStack
    ) -> None:
        self.folder, self._terms = folder, terms
        neighbours = [link.site for link in config.neighbours]
        self._about = {"terms": terms, "neighbours": neighbours, "config": config.to_json()}
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            for _ in range(_LOCK_TRIES):
                with suppress(BlockingIOError):
                    resources.enter_context(locked(folder / LOCK, wait=False))
                    return
                time.sleep(0.05)
        except OSError as error:
            raise InputError(
                f"Could not use the folder {folder}: {error.strerror}. Set `state` in the config."
            ) from None
        raise InputError(
            f"Two agents have the id {config.site!r}: one is running already with the state "
            f"{folder}. Stop that one, or give this one its own config."
        )

    def load(self) -> tuple[Header, Arrays]:
        """Both are empty at the first start."""
        if not (self.folder / CHECKPOINT).exists():
            return {}, {}
        header, arrays = FORMAT.load(self.folder / CHECKPOINT)
        stored = header["terms"] | {name: self._terms[name] for name in header.get("outdated", ())}
        if why := difference(self._terms, stored, "the config", "the checkpoint"):
            raise InputError(
                f"This agent cannot go on, since {why} Restore the config, or move {self.folder} "
                "away to start afresh."
            )
        return header, arrays

    def save(self, header: Header, arrays: Arrays) -> None:
        FORMAT.save(self.folder / CHECKPOINT, header | self._about, arrays)

    def publish(self, status: Mapping[str, Any]) -> None:
        text = json.dumps(status, indent=2, ensure_ascii=False) + "\n"
        write_atomically(self.folder / STATUS, text.encode())
