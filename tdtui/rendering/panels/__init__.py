"""The panels around the grid on the main screen."""
