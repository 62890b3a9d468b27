"""Grid worlds: their rules, their table of outcomes and their files."""
