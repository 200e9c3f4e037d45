"""What sites do with their rows: learn one model, or forecast. Every runtime steps a `Task`."""
