"""A real Kubernetes cluster of two nodes for the tests. See `python -m tools.cluster --help`."""
