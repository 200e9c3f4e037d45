"""A forecast's checkpoint, and the readings with which it goes on."""

import dataclasses
from pathlib import Path
from typing import Any

from saddlenet._base.errors import InputError, listed, warn
from saddlenet._base.formats import Format
from saddlenet._base.storage import Arrays, Header, prefixed, under
from saddlenet._data.files import Readings, TableOptions, load_readings
from saddlenet._data.files.sources import as_sources
from saddlenet._forecast.grid import ReadingGrid
from saddlenet._forecast.problem import ForecastProblem, paths_of


def _with_the_sites_as_the_task(header: Header, arrays: Arrays) -> None:
    for name in [name for name in arrays if name.startswith("state.sites.")]:
        arrays[name.replace("sites", "task", 1)] = arrays.pop(name)


FORMAT = Format("forecast", {2: [_with_the_sites_as_the_task]})


def checkpoint(
    problem: ForecastProblem, grid: ReadingGrid, steps: int, state: Arrays
) -> tuple[Header, Arrays]:
    header, arrays = problem.stored()
    arrays |= prefixed("state", state) | prefixed("tail", grid.tail(steps))
    return header | {"steps": steps}, arrays


def reopen(header: Header, arrays: Arrays, new: Any) -> tuple[ForecastProblem, ReadingGrid, Arrays]:
    """With the `new` files or frames, and whatever the forecast's own files hold by now."""
    problem, tail = ForecastProblem.reopen(header, arrays), under("tail", arrays)
    settings, sites, state = problem.settings, problem.network.names, under("state", arrays)
    given = {Path(path).resolve() for path in paths_of(new)}
    own = [path for path in map(Path, settings.files) if path.resolve() not in given]
    present, readings = [path for path in own if path.exists()], None
    sources = [*present, *(each.path or each.frame for each in as_sources(new))]
    if header["steps"] < tail["first"] and (len(present) < len(own) or not sources):
        gone = listed((path for path in own if path not in present), 3) or "its data frame"
        raise InputError(f"The forecast had not come to the end of {gone}. Give that again.")
    if sources:
        options, known = TableOptions.from_json(settings.table), settings.outline.known
        readings = load_readings(sources, options, known, settings.clock, sites)
        _warn_of_skipped(readings, problem, header["steps"], state)
    settings = dataclasses.replace(settings, files=paths_of(sources))
    grid = ReadingGrid(readings, sites, settings.outline, tail)
    return dataclasses.replace(problem, settings=settings), grid, state


def _warn_of_skipped(
    readings: Readings, problem: ForecastProblem, steps: int, state: Arrays
) -> None:
    learned = dict(zip(problem.network.names, state["task.taken"][:, 0], strict=True))
    counts = dict(zip(readings.sites, readings.counts_before(steps), strict=True))
    lasts = dict(zip(readings.sites, readings.last_read, strict=True))
    if strangers := [name for name in counts if name not in learned and lasts[name] >= steps]:
        warn(f"Skipped the new rows of sites that are not in the forecast: {listed(strangers, 5)}.")
    if late := [name for name in counts if counts[name] > learned.get(name, counts[name])]:
        (time,) = problem.settings.clock.labels(steps, steps + 1)
        warn(
            f"Skipped new readings of {listed(late, 5)} from before {time}, since the forecast has "
            "passed those times. To use them, forecast again from the start."
        )
