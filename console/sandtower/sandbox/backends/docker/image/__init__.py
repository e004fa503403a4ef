"""The image that a sandbox starts from: finding, pulling, building and describing it."""
