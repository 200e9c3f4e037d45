"""Every release that a live site has made, so that no epoch is ever released twice."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, RunError
from saddlenet._base.formats import Format
from saddlenet._base.locks import locked
from saddlenet._base.storage import Arrays, Header
from saddlenet._privacy import noise
from saddlenet._privacy.stand_ins import Release

FILE = "releases.npz"  # beside the config, so that it outlives the state


def _with_whole_releases(header: Header, arrays: Arrays) -> None:
    """0.2 had public units only, counted epochs from round 1, and left empty terms out."""
    kept = ("site", "privacy budget", "target", "clock", "time zone", "date format", "public units")
    header["terms"] = {name: header["terms"].get(name, "") for name in kept}
    header["origins"] = {name.partition(".")[0]: 0 for name in arrays}
    for name in list(arrays):
        release = Release(arrays.pop(name), np.zeros(0), np.zeros(0))
        arrays |= {f"{name}.{part}": array for part, array in release._asdict().items()}


FORMAT = Format("record of releases", {2: [_with_whole_releases]})


def require_same_terms(folder: Path, terms: Mapping[str, Any] | None) -> tuple[Header, Arrays]:
    """The journal's contents. `terms` say which rows a release holds, and are None if open."""
    if not (path := folder / FILE).exists():
        return {"terms": terms, "origins": {}}, {}
    header, releases = FORMAT.load(path)
    if terms is None:
        change = "With --privacy off, the same rows would now be sent unprotected"
    elif name := next((name for name, was in header["terms"].items() if terms[name] != was), None):
        change = f"With a change in the {name}, the same rows would spend the budget twice"
    else:
        return header, releases
    raise InputError(
        f"{path} shows that this site has released its rows privately. {change}. Go back to the "
        "earlier settings, or give the site only rows that it has never read, and delete that file."
    )


class Journal:
    def __init__(
        self, folder: Path, terms: Mapping[str, Any], timed: bool, resources: ExitStack
    ) -> None:
        """`timed` says whether a row's place follows from its time, or is its number."""
        noise.import_opendp()
        try:
            resources.enter_context(locked(folder / "releases.lock", wait=False))
        except OSError as error:
            busy = isinstance(error, BlockingIOError)
            cause = "another agent is using it" if busy else error.strerror
            raise InputError(
                f"A private agent keeps its releases beside its config, in {folder}, but {cause}."
            ) from None
        self._folder, self._terms, self.timed = folder, terms, timed
        header, self._arrays = require_same_terms(folder, terms)
        # For each model that has a release, the place from which its epochs count.
        self.origins = {int(model): int(origin) for model, origin in header["origins"].items()}
        if header["terms"] != terms:  # an older file, with fewer of them
            self._save(self.origins, self._arrays)

    def find(self, model: int, epoch: int) -> Release | None:
        names = [f"{model}.{epoch}.{part}" for part in Release._fields]
        return Release(*(self._arrays[n] for n in names)) if names[0] in self._arrays else None

    def write(self, model: int, origin: int, epoch: int, release: Release) -> None:
        """It is on the disk when this returns, and only then may anything be made from it."""
        parts = {f"{model}.{epoch}.{part}": array for part, array in release._asdict().items()}
        self._save(self.origins | {model: origin}, self._arrays | parts)

    def _save(self, origins: dict[int, int], arrays: Arrays) -> None:
        header = {"terms": self._terms, "origins": {str(k): v for k, v in origins.items()}}
        FORMAT.save(self._folder / FILE, header, arrays)
        try:  # or a power cut could undo the file's renaming, after its release had been sent
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise RunError(f"Could not write to {self._folder}: {error.strerror}.") from None
        self.origins, self._arrays = origins, arrays
