"""Running blocks in a container, whichever back end made it."""
