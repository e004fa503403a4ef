"""The default team, and the adapters between AutoGen's agents and Sandtower's own calls."""
