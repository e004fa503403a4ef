"""The parts of a page. Each draws state, and asks for all else by posting a message."""
