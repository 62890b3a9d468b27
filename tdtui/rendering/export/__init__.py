"""Reports for the command line, and as matplotlib figures."""
