"""An OpenAI-compatible server that moves traffic from a primary to a candidate, in stages."""
