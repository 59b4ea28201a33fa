"""Cases, and the files and folders they are read from."""
