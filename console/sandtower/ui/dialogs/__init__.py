"""Questions and viewers that open over a page."""
