"""Lessons on the main screen: a page beside the grid, and a run that the page controls."""
