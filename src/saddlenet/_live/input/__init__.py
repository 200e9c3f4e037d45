"""How rows reach a site, each exactly once."""
