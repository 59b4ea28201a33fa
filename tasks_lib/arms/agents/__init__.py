"""Agent CLIs as arms."""
