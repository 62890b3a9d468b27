"""The lab: compares variants over many seeds, rerunning on each change. See `screen.py` first."""
