"""A site's state folder: its lock, its checkpoint and its status, and how old ones are opened."""

import csv
import json
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from saddlenet._algorithms.migration import is_version_1, upgrade_memory
from saddlenet._base.errors import InputError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header, prefixed, under, write_atomically
from saddlenet._base.types import Floats
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Schema
from saddlenet._live.config import Config
from saddlenet._live.health import LOCK, STATUS
from saddlenet._live.site.stepper import screened_columns
from saddlenet._live.transport.terms import difference
from saddlenet._privacy.field import upgraded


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


def _with_a_stepper(header: Header, arrays: Arrays) -> None:
    ledger, batch = header.pop("ledger"), header.pop("batch")
    scored, loss, miss = ledger.get("recent", [0, 0.0, 0.0])
    is_open = arrays["seat.last_sent"] > arrays["seat.rounds"]
    tally = {"scored": scored, "total_loss": ledger.get("loss", scored * loss)} | ledger["counts"]
    tally |= {"waiting": 0 if is_open else batch["rows"], "recent_loss": loss, "recent_miss": miss}
    tally |= {
        key: ledger[key] for key in ("skipped", "last_instant", "last_usable") if key in ledger
    }
    header["stepper"] = ledger | {"tally": tally, "log": ledger}
    header["coming"] = dict(zip(("placed", "due", "closed", "asked"), batch["flags"], strict=True))
    header["coming"]["late_round"], header["lags"] = batch["late_round"], ledger["lags"]
    renamed = {"seat.predictor.": "task.", "seat.": "engine.", "batch.": "pile0."}
    for old, new in renamed.items():
        for name in [name for name in arrays if name.startswith(old)]:
            arrays[new + name.removeprefix(old)] = arrays.pop(name)
    if intake := under("intake", under("engine", arrays)):
        arrays |= prefixed("engine.intake", upgraded(intake))


def _with_the_one_screen(header: Header, arrays: Arrays) -> None:
    """Its ranges were in scaled units."""
    if not (ranges := header["stepper"].get("screen")):
        return
    schema = Schema.from_json(header["config"]["columns"])
    units = {each.name: (each.mean, each.scale) for each in (*schema.features, schema.target)}
    table = []
    for name in screened_columns(schema):
        (mean, scale), known = units.get(name, (0.0, 1.0)), ranges.get(name, {"count": 0})
        ends = (mean + scale * known[end] if known["count"] else 0.0 for end in ("low", "high"))
        table.append([*ends, known["count"]])
    for name, values in zip(("low", "high", "accepted"), np.array(table).T, strict=True):
        arrays[f"screen.{name}"] = values[None]


def _with_what_the_old_forecaster_held(header: Header, arrays: Arrays) -> None:
    """Its state is of no use to the new one, nor are its models, which had other features."""
    if not header["terms"].get("forecasts"):
        return
    state, step = under("before", under("task", arrays)), int(arrays["task.round"])
    ring, age = state["history"][0], int(state["columns"][0, 0, 6])
    sums, counts = arrays["task.sums"]
    former = {
        "rounds": arrays["engine.rounds"],
        "step": np.array(step),
        "open": sums / np.where(counts, counts, np.nan),
        "history": ring[np.arange(step - 1 - min(age, len(ring)), step - 1) % len(ring)],
        "totals": np.stack(
            [state[f"ahead{h}.totals"] for h in header["config"]["forecast"]["ahead"]], axis=1
        ),
    }
    arrays.clear()
    arrays |= {f"former.{name}": array for name, array in former.items()}
    header["stepper"]["scored"] = [(step, float(former["open"][0]))] * header["stepper"]["taught"]
    header["outdated"] = ["dimension", "forecasts", "constants", "message fields", "public units"]


def readings_held(folder: Path, clock: Clock, former: Arrays) -> Floats:
    """An old forecaster's, before its open step: those that it scored, or else its lags."""
    readings = np.full(max(int(former["step"]) - 1, 0), np.nan)

    def step_of(label: str) -> int:
        if not clock.rules.dated:
            return int(clock.round_at(float(label)))
        moment = datetime.fromisoformat(label)
        return int(clock.round_at(1e6 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))

    with suppress(FileNotFoundError), open(folder / BACKTEST, encoding="utf-8") as file:
        for line in csv.DictReader(file):
            with suppress(KeyError, TypeError, ValueError):  # its owner may have edited it
                if 0 < (step := step_of(line["time"])) <= len(readings):
                    readings[step - 1] = float(line["actual"])
    start = len(readings) - len(former["history"])
    unscored = np.isnan(np.fmax.accumulate(readings))[start:]
    np.copyto(readings[start:], former["history"], where=unscored)
    return readings


_TO_VERSION_2 = _as_the_engine_keeps_it, _with_held_rows_apart, _with_the_default_redesigned
_TO_VERSION_3 = _with_a_stepper, _with_the_one_screen, _with_what_the_old_forecaster_held
FORMAT = Format("agent checkpoint", {2: _TO_VERSION_2, 3: _TO_VERSION_3})
CHECKPOINT = "checkpoint.npz"
FORECASTS, BACKTEST = "forecast.csv", "backtest.csv"
_LOCK_TRIES = 5  # `saddlenet status` holds the lock for an instant, to see if anyone does


class Store:
    def __init__(self, folder: Path, config: Config, terms: Header, resources: ExitStack) -> None:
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

    def publish(self, status: Header) -> None:
        text = json.dumps(status, indent=2, ensure_ascii=False) + "\n"
        write_atomically(self.folder / STATUS, text.encode())
