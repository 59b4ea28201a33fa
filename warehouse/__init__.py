"""Run journals, the DuckDB history and the expectations that guard it."""
