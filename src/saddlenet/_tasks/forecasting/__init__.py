"""Forecasts each site's series some steps ahead. It reads no file and carries no message."""
