"""Sandtower: a terminal operations console for fleets of sandboxed AutoGen teams."""

__version__ = "0.1.0"
