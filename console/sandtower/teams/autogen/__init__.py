"""The adapters between AutoGen's model clients and Sandtower's own calls."""
