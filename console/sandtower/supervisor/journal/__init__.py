"""The SQLite journal: events, and the tables derived from them."""
