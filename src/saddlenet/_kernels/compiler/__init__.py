"""Extends Numba with vectors and views, and keeps machine code on disk."""
