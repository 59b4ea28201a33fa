"""A server for the three APIs that moves traffic from a primary to a candidate, in stages."""
