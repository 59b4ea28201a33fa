"""Trials under a budget, with retries and rate limits."""
