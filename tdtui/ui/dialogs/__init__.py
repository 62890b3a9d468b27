"""Modal windows: prompts, lists, the file browser, the command palette and the help."""
