"""What the user configures: the home folder, config.toml, profiles and task files."""
