"""One site at work: its rounds, its task and its records."""
