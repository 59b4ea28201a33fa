"""The DuckDB history: its schema, loading, queries, and the expectations that guard it."""
