"""The planning screen: dynamic programming, one backup at a time."""
