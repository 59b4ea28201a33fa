"""pitbird.toml, and reading and validating what users write."""
