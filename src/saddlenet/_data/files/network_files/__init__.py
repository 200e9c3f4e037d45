"""Users' networks, positions and mixing weights, from files or from Python objects."""

from saddlenet._data.files.network_files.sources import as_network, read_weights

__all__ = ["as_network", "read_weights"]
