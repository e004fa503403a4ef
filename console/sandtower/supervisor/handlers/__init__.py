"""What the supervisor does for each command."""
