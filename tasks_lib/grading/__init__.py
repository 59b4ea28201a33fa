"""Deterministic grading of replies and diffs."""
