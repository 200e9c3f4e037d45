"""Random numbers that are functions of a key, so that no order of drawing can change them."""

import math

import numpy as np

Key = np.uint64


def seed_key(seed: int, purpose: int) -> Key:
    key: Key = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)[0]
    return key


def subkey(key: Key, index: int) -> Key:
    """The `index`th output of SplitMix64 started at `key`. For compiled code, which wraps."""
    z = key + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniform(key: Key, index: int) -> float:
    """In [0, 1)."""
    return float(np.int64(subkey(key, index) >> np.uint64(11))) * 2.0**-53


def normal(key: Key, index: int) -> float:
    """Standard Gaussian, by Box and Muller. It uses up the indices 2·index and 2·index + 1."""
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key, 2 * index)))
    return radius * math.cos(2.0 * math.pi * uniform(key, 2 * index + 1))


def laplace(key: Key, index: int) -> float:
    """Of scale 1, as the difference of two exponentials. It uses up two indices, like `normal`."""
    return math.log((1.0 - uniform(key, 2 * index)) / (1.0 - uniform(key, 2 * index + 1)))
