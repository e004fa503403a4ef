"""The doctor and the probe."""
