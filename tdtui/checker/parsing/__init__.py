"""Parse a trace file into arrays of steps and table changes."""
