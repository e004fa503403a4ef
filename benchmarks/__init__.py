"""Measurements of Sandtower beside its alternatives. `make bench` runs them."""
