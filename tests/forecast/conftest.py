import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hourly():
    """Makes a long table: a daily cycle and a slow wander, of another size at each site."""

    def make(hours=400, sites="abcd", seed=0):
        rng, times = (
            np.random.default_rng(seed),
            pd.date_range("2027-01-01", periods=hours, freq="h"),
        )
        frames = []
        for size, site in enumerate(sites, 1):
            wander = pd.Series(rng.normal(size=hours)).ewm(alpha=0.1).mean() * 6
            y = size * (20 + 5 * np.sin(2 * np.pi * times.hour.to_numpy() / 24) + wander)
            frames.append(pd.DataFrame({"site": site, "time": times, "y": y}))
        return pd.concat(frames).sort_values(["time", "site"], ignore_index=True)

    return make
