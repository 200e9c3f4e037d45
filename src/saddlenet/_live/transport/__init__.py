"""What crosses the sockets between two sites."""
