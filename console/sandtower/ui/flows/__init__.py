"""Actions of several steps: ask, send a command, report."""
