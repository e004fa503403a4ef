"""Task files in YAML, JSON, JSON Lines and CSV. Every scalar stays text until its key reads it."""
