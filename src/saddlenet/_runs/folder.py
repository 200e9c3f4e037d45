"""The part of a run's folder that is written as it goes: the checkpoint, and its predictions."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header
from saddlenet._base.types import Floats

CHECKPOINT = "checkpoint.npz"
PREDICTIONS = "predictions.bin"  # float64: each sample's h·x in order, or a forecast's backtest
MODELS, FORECASTS, BACKTEST = "models.npz", "forecast.csv", "backtest.csv"
# A forecast's record and its readings, with an earlier release's log; and its earlier checkpoints.
READINGS, RECORD, PAST, EARLIER = "readings", "record.npz", "past.bin", "checkpoints"
PAGES = "backtest.npz"  # among those: where each page of the backtest stands in its file
# What a run or a forecast may leave. Nothing else in a folder is ever removed.
_OURS = (
    *(CHECKPOINT, PREDICTIONS, "summary.json", "report.html"),
    *(MODELS, "models.csv", "curves.csv", "predictions.csv"),
    *("regret.png", "consensus.png", "violation.png", "test.png", "test.csv"),
    *(FORECASTS, BACKTEST, "forecast.png"),
    *(
        f"{READINGS}/{RECORD}",
        f"{READINGS}/{PAST}",
        f"{READINGS}/*.block",
    ),
    *(f"{EARLIER}/[0-9]*.npz", f"{EARLIER}/{PAGES}"),
)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.predictions = path, path / PREDICTIONS
        self._size = self._checksum = 0  # of the predictions so far

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.path, wait=False))
            except BlockingIOError:
                raise InputError(
                    f"Another saddlenet is at work in {self.path}. Wait for it, or stop it."
                ) from None
            yield

    def clear(self) -> None:
        for path in [path for pattern in _OURS for path in self.path.glob(pattern)]:
            path.unlink()
        for name in (READINGS, EARLIER):
            with suppress(OSError):
                (self.path / name).rmdir()

    def require_checkpoint(self) -> None:
        if not ((self.path / CHECKPOINT).is_file() or (self.path / READINGS / RECORD).is_file()):
            raise InputError(
                f"There is no {CHECKPOINT} in {self.path}. Give the --out folder of a run. One "
                "that was killed before its first round, must be run again."
            )

    def load_checkpoint(self, form: Format, path: Path | None = None) -> tuple[Header, Arrays]:
        header, arrays = form.load(path or self.path / CHECKPOINT)
        self.require_predictions(*header["predictions"])
        self._size, self._checksum = header["predictions"]
        return header, arrays

    def rewind(self) -> None:
        """Drop the predictions since the checkpoint, whose rounds will be played again."""
        if self.predictions.exists():
            os.truncate(self.predictions, self._size)

    def require_predictions(self, size: int, recorded: int) -> None:
        left, checksum = size, 0
        if self.predictions.is_file():
            with open(self.predictions, "rb") as file:
                while block := file.read(min(left, 2**20)):
                    left, checksum = left - len(block), zlib.crc32(block, checksum)
        if left or checksum != recorded:
            raise InputError(
                f"{self.predictions} is missing or damaged: it is not what the checkpoint "
                "recorded. Put back a copy of it, or run again."
            )

    def add_predictions(self, predictions: Floats) -> None:
        raw = predictions.astype("<f8").tobytes()
        with self._appending() as file:
            file.write(raw)
        self._size, self._checksum = self._size + len(raw), zlib.crc32(raw, self._checksum)

    def save_checkpoint(self, form: Format, header: Header, arrays: Arrays) -> None:
        if self._size:
            with self._appending() as file:
                os.fsync(file.fileno())
        header["predictions"] = [self._size, self._checksum]
        form.save(self.path / CHECKPOINT, header, arrays)

    @contextmanager
    def _appending(self) -> Iterator[Any]:
        try:
            with open(self.predictions, "ab") as file:
                yield file
        except OSError as error:
            raise RunError(f"Could not write {self.predictions}: {error.strerror}.") from None
