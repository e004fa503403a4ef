"""The sandbox as an AutoGen code executor, for scripts that need no supervisor."""
