"""The SQL that reads the tables."""
