"""Hardened containers. The only code that imports docker."""
