"""A run that can go backwards: races, checkpoints, edits, breakpoints and saved runs."""
