"""Agent teams. The only code that imports AutoGen."""
