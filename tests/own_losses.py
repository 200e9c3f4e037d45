"""Losses as users would write them. Commands find them as own_losses.py:Name."""

import math

import numpy as np

import saddlenet as sn


class Distance(sn.Objective):
    """A smooth distance to the features. It has no target, and is no function of h·x."""

    def value(self, x, features, target):
        return math.sqrt(1.0 + (x - features) @ (x - features))

    def gradient(self, x, features, target):
        return (x - features) / self.value(x, features, target)


class Quadratic(sn.Objective):
    def value(self, x, features, target):
        return 0.5 * (x - features) @ (x - features)

    def gradient(self, x, features, target):
        return x - features


class Bent(sn.Objective):
    """Squared error with one slope above 0 and another below, on arrays: x is two rows long."""

    def dimension(self, columns):
        return 2 * columns

    def predict(self, x, features):
        return x @ np.concatenate((np.maximum(features, 0.0), np.minimum(features, 0.0)))

    def value(self, x, features, target):
        p = len(features)
        return (x[:p] @ np.maximum(features, 0.0) + x[p:] @ np.minimum(features, 0.0) - target) ** 2

    def gradient(self, x, features, target):
        parts = np.concatenate((np.maximum(features, 0.0), np.minimum(features, 0.0)))
        return 2.0 * (x @ parts - target) * parts


class Cost(sn.Loss):
    def value(self, z, y):
        return z

    def slope(self, z, y):
        return 1.0


class LogWealth(sn.Loss):
    def value(self, z, y):
        return -math.log(z)

    def slope(self, z, y):
        return -1.0 / z


def plain(kind, **parts):
    """The same class in plain Python, which a test need not wait to compile."""
    return type(kind.__name__, (kind,), {"compiled": False, **parts})
