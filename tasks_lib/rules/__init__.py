"""Pure functions from rows to verdicts."""
