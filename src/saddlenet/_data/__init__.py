"""Users' data: the rules that give cells their meaning, and the readers of files."""
