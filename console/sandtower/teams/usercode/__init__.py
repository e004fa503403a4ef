"""Team factories and tools of the user, each run in a process of its own."""
