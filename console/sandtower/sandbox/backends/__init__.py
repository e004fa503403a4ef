"""The back ends that come with Sandtower. Each is found by its entry point."""
