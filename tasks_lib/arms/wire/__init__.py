"""What goes over HTTP: the Chat Completions format, errors, token counts and thinking."""
