"""A site over HTTP: `server` holds the connections, and `routes` answers their requests."""
