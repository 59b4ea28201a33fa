"""`pitbird demo`: the real pipeline on made-up work and simulated models."""
