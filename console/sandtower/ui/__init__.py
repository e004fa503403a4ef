"""The console. The only code that imports Textual."""
