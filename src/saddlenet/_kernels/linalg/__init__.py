"""Symmetric matrices, order statistics and random numbers, compiled and in plain Python."""
