"""Is this model safe to route traffic to, and has ours got worse? The Python interface is `pitbird.api`."""
