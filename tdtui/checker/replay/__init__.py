"""Show a trace in the debugger: on a known world or an estimated one, whole or as it grows."""
