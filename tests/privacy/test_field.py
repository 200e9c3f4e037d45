"""A live site's intake, with rows and failures in any order. No agent is run."""

import dataclasses
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from private_rows import program

import saddlenet as sn
from saddlenet._data.rules.clock import Clock
from saddlenet._data.rules.schema import Column, Schema
from saddlenet._engine.memory import restore_arrays
from saddlenet._privacy import field
from saddlenet._privacy.mechanism import Mechanism
from saddlenet._streams.chunk import Chunk

ROWS = 10  # each is 1 in its own column, so a release shows which it holds
MECHANISM = Mechanism("first=1", "public sample", tuple(map(tuple, np.eye(ROWS + 1).tolist())))
SCHEMA = Schema(Column("y"), tuple(Column(f"x{k}") for k in range(ROWS - 1)), public=True)
CLOCK = Clock(("t",), "1", "1")
EVENTS = st.sampled_from(["round", "checkpoint", "crash", "fresh start", "rejoin"])


def opened(folder, resources, mechanism=MECHANISM, schema=SCHEMA, clock=CLOCK):
    return field.open_intakes([mechanism], [program()], 1, folder, "a", schema, clock, resources)[0]


@settings(max_examples=40)
@given(st.lists(st.one_of(st.integers(0, ROWS - 1), EVENTS), min_size=10, max_size=40))
@example([5, "checkpoint", "fresh start", 4, 5, 9, "crash", 9, "round", "round"])
def test_no_row_is_in_two_releases_whatever_happens(events):
    released, checkpoint = np.zeros(ROWS + 1), None

    def noise(sums, _):
        released[:] += np.diag(sums) > 0
        return sums.copy()

    with (
        tempfile.TemporaryDirectory() as folder,
        ExitStack() as resources,
        mock.patch.object(field, "secret_noise", noise),
    ):
        intake = opened(Path(folder), resources)
        for round_, event in enumerate(events):
            if event in ("crash", "fresh start"):
                resources.close()
                intake = opened(Path(folder), resources)
                if checkpoint and event == "crash":
                    restore_arrays(intake.snapshot(), checkpoint)
            elif event == "checkpoint":
                checkpoint = {name: array.copy() for name, array in intake.snapshot().items()}
            elif event == "rejoin":
                intake.begin_again()
            elif event == "round":
                nothing = np.zeros((0, ROWS)), np.zeros(0)
                intake.admit(Chunk(round_, 1, np.zeros(2, int), *nothing), intake.models)
            else:
                intake.note(event + 1)
                intake.hold(event + 1, np.eye(ROWS)[[event]], np.zeros(1))
        intake.note(10**6)
    assert released.max() <= 1 and (released.any() or not intake.facts(None, 0)["releases"])


def test_where_a_reading_is_in_several_samples_a_place_gives_only_one(tmp_path):
    with ExitStack() as resources:
        intake = opened(tmp_path, resources, dataclasses.replace(MECHANISM, spec="", feeds=(2,)))
        for place, count in ((1, 1), (2, 0), (4, 1), (2, 1), (2, 1), (1, 1), (3, 2)):
            intake.note(place)
            intake.hold(place, np.ones((count, ROWS)), np.ones(count))
    assert intake.tally[0, 0] == 3


def test_a_stored_count_of_samples_that_is_too_low_is_raised(tmp_path):
    """0.2 counted two for a lag of 30 days on monthly rows."""
    schema = dataclasses.replace(SCHEMA, features=(*SCHEMA.features[1:], Column("y", span="30d")))
    clock, stored = (
        Clock(("t",), "2020-01-01", "1mo", True),
        dataclasses.replace(MECHANISM, feeds=(2,)),
    )
    with ExitStack() as resources:
        intake = opened(tmp_path, resources, stored, schema, clock)
    assert intake.mechanism.deviation == pytest.approx(1.5 * stored.deviation)


def test_two_agents_cannot_share_one_journal(tmp_path):
    with ExitStack() as resources:
        opened(tmp_path, resources)
        with pytest.raises(sn.InputError, match="another agent is using it"):
            opened(tmp_path, resources)
