"""What clients and the supervisor say to each other: commands, pushes and their framing."""
