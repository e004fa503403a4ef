"""The causes that diagnosis looks for, one kind to a module."""
