"""What cells, headers and times mean, for tables, live agents and `predict` alike."""
