"""Finding what dead owners left in the engine, and clearing it away."""
