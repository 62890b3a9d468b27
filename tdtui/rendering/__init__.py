"""Renderers of the grid, charts and panels as styled lines, for the app and the command line."""
