"""Samples that replay in chunks."""
