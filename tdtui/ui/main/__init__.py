"""The main screen. Start at renderer.py, which lays out the panels of panels.py."""
