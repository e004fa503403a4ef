"""The parts of a page. Each draws state and handles its own keys."""
