"""An array on disk that grows at its end and is read by spans."""

import os
import tempfile
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class ArrayFile:
    """The file has no name, so it goes with the process, however that ends."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        self._dtype, self._shape = np.dtype(dtype), shape
        self._length = 0
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="saddlenet-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, place: int) -> Any:
        return self.read(place, place + 1)[0]

    def append(self, values: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).reshape(-1).view(np.uint8).data)
        self._file.flush()
        self._length += len(values)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """A copy. Unlike a memory map, reading leaves nothing resident."""
        values = np.empty((stop - start, *self._shape), self._dtype)
        space = values.reshape(-1).view(np.uint8).data
        offset = start * (len(space) // max(1, stop - start))
        while space:
            if not (got := self._read_into(space, offset)):
                raise IndexError(f"rows {start} to {stop} of {self._length}")
            space, offset = space[got:], offset + got
        return values

    def _read_into(self, space: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [space], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(space)
