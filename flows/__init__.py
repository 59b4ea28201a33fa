"""Prefect flows, and the only code that imports Prefect."""
