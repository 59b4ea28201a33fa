"""A run: its folder, its journal, its budget, and the engine that makes its trials."""
