"""Hardened containers. `opening` starts one, and `api` says what a back end provides."""
