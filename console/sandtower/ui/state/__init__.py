"""What the console knows and remembers. Nothing here knows Textual."""
