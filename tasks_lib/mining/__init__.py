"""Cases from git history."""
