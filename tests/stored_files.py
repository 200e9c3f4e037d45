"""Puts the files of `tests/stored` where a test can go on from them."""

import json
import shutil
from pathlib import Path

import numpy as np

RELEASE_1 = Path(__file__).with_name("stored") / "1"
EXPECTED = json.loads((RELEASE_1 / "expected.json").read_text())
RELEASE_2 = RELEASE_1.with_name("2")
EXPECTED_2 = json.loads((RELEASE_2 / "expected.json").read_text())


def copy_of_run(name, parent, release=RELEASE_1):
    """The run's folder. Only the place of its table changes, which a checkpoint holds in full."""
    folder = Path(shutil.copytree(release / name, parent / name))
    arrays = dict(np.load(folder / "checkpoint.npz"))
    header = json.loads(arrays["header"].tobytes())
    if header["kind"] == "forecast":
        header["settings"]["files"] = [str(shutil.copy(release / "days.csv", parent))]
    elif header["table"]:
        header["table"]["inputs"][0]["path"] = str(shutil.copy(RELEASE_1 / "rows.csv", parent))
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(folder / "checkpoint.npz", **arrays)
    return folder
