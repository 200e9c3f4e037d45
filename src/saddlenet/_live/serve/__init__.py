"""What a site answers over HTTP."""
