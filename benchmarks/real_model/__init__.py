"""Whole tasks against llama.cpp's server and a small model. Run it with `make check-model`."""
