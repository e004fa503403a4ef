"""What the console knows, and the loading of it. There is no widget here."""
