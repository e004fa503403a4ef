"""Reads a block without running it, to learn what it imports, starts and does."""
