"""One running task: its sandbox, its team, its clocks and its checkpoints."""
