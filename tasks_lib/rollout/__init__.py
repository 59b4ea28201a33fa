"""A rollout's stages, and the proxy's records."""
