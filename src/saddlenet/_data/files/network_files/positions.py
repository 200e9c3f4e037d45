"""Sites' latitudes and longitudes, from a file or a mapping."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.types import Floats
from saddlenet._data.files.reading import read_small_table
from saddlenet._data.rules.cells import CellRules, is_number, normalised
from saddlenet._networks.graphs import with_spellings
from saddlenet._networks.links import by_number_or_text

Places = dict[str, tuple[float, float]]

_HEADERS = {"latitude": ("latitude", "lat"), "longitude": ("longitude", "lon", "long", "lng")}
_LIMITS = {"latitude": 90.0, "longitude": 360.0}
_SIGNS = {"latitude": {"N": 1, "S": -1}, "longitude": {"E": 1, "W": -1, "O": -1}}  # O: ouest
_NUMBER = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"([NSEWO]?)\s*([-+−]?)({_NUMBER})"
    rf"(?:[°º:\s]++(?:({_NUMBER})(?:['′’:\s]++(?:({_NUMBER})[\"″”'′’]*)?)?)?)?\s*([NSEWO]?)"
)


def read_positions(positions: Any, sites: Sequence[str] | None) -> Places:
    """Each site's (latitude, longitude) in degrees, sorted by name.

    A list of places often covers more than the `sites`. Of those others, one whose entry is
    faulty is left out.
    """
    if isinstance(positions, str | os.PathLike):
        entries = _from_file(Path(positions), sites)
    elif isinstance(positions, Mapping):
        entries = [(str(name), place, "positions") for name, place in positions.items()]
    else:
        raise InputError("positions must be a file, or a mapping of site to (latitude, longitude).")
    places: Places = {}
    wanted, faulty = set(sites or ()), set()
    for name, place, source in entries:
        where = f"{source}, site {name!r}"
        try:
            if np.shape(place) != (2,):
                raise InputError(f"{where}: {place!r} is not (latitude, longitude). Give both.")
            angles = degrees(place[0], "latitude", where), degrees(place[1], "longitude", where)
            if places.setdefault(name, angles) != angles:
                raise InputError(f"{where} has two different positions. Keep one.")
        except InputError:
            if sites is None or name in wanted:
                raise
            faulty.add(name)
    places = {name: place for name, place in places.items() if name not in faulty}
    if not places:
        raise InputError("The positions name no site. Give each a latitude and a longitude.")
    return dict(sorted(places.items(), key=lambda entry: by_number_or_text(entry[0])))


def degrees(value: Any, axis: str, where: str) -> float:
    """An angle written as 48.855, 48,855 or 48°51'18N."""
    try:
        angle = float(value)
    except (TypeError, ValueError):
        angle = np.nan
        if found := _ANGLE.fullmatch(str(value).strip().upper()):
            before, minus, *parts, after = found.groups()
            whole, minutes, seconds = (float((part or "0").replace(",", ".")) for part in parts)
            sign = _SIGNS[axis].get(before + after, np.nan) if before + after else 1
            if minus in ("-", "−"):
                sign = np.nan if before + after else -1
            if max(minutes, seconds) <= 60:
                angle = sign * (whole + minutes / 60 + seconds / 3600)
    if not abs(angle) <= _LIMITS[axis]:
        raise InputError(
            f"{where}: {value!r} is no {axis}. Give degrees within ±{_LIMITS[axis]:g}, as in "
            f"48.855 or 48°51'18{next(iter(_SIGNS[axis]))}, and check that the two are not swapped."
        )
    return angle


def places_of(
    names: Sequence[str], known: Mapping[str, tuple[float, float]], required: bool = True
) -> Floats | None:
    """(latitude, longitude) for each name. If some lack one: a refusal, or a warning and None."""
    missing = [name for name in names if name not in known]
    if not missing:
        return np.array([known[name] for name in names])
    spare = sorted(set(known) - set(names))
    problem = f"{len(missing)} of the sites have no position: {with_spellings(missing, spare)}."
    if required:
        raise InputError(
            f"{problem} Add them to the positions, leave them out with --largest-part "
            "(largest_part=True in Python), or use a network that needs none, such as 'cycle'."
        )
    warn(f"{problem} The network is drawn without the positions.")
    return None


def on_a_map(places: Floats) -> Floats:
    """(x, y) with east to the right, and distances true at the middle latitude."""
    north, east = places.T
    east = min(east, east % 360.0, key=np.ptp)  # sites may straddle the date line
    return np.column_stack([east * np.cos(np.radians(north.mean())), north])


def _from_file(path: Path, sites: Sequence[str] | None) -> list[tuple[str, Any, str]]:
    header, rows = read_small_table(path)
    if sum(map(is_number, header)) >= 2:
        raise InputError(
            f"{path} has no header: its first line is {listed(header, 5)}. Add one that names the "
            "columns in their order, such as site,latitude,longitude."
        )
    words = [re.findall("[a-z]+", normalised(title, "NFKD").casefold()) for title in header]
    axes = []
    for axis, spellings in _HEADERS.items():
        fits = [k for k, title in enumerate(words) if set(title) & set(spellings)]
        if len(fits) != 1:
            raise InputError(
                f"{path} needs one column named {axis} or {spellings[1]}, and has {len(fits)}. "
                f"Its columns are: {listed(header)}."
            )
        axes += fits
    others = [k for k in range(len(header)) if k not in axes]
    if not others:
        raise InputError(f"{path} has no column of site names. Add one.")
    wanted = set(sites or ())
    key = max(others, key=lambda k: len(wanted & {row[k] for row in rows}))
    present = CellRules().text
    return [
        (row[key], [row[k] for k in axes], str(path))
        for row in rows
        if row[key] and all(present(row[k]) for k in axes)
    ]
