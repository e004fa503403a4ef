"""Regenerates `screenshots/` from the real console on real containers."""
