"""Finding what dead owners left at the back end, and clearing it away."""
