"""Measurements, side by side with peers. `make bench` and `make simulate` run them."""
