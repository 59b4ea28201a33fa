"""Git, the sandbox, scratch space, secrets, files and the terminal."""
