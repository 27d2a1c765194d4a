"""Benchmarks and simulations. `make bench` runs them all."""
