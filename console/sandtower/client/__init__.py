"""The connection to the supervisor, and the view folded from its events."""
