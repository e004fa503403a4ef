"""Reaching a cluster: which one, the login, and calls and streams to its API server."""
