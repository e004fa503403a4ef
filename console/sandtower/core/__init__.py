"""Specs, events, state, rules and diagnosis. Pure: no I/O."""
