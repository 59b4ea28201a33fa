"""What goes over HTTP: the three APIs, streams, errors, token counts and thinking."""
