"""Arms: what a case is tried on, and how one attempt is made."""
