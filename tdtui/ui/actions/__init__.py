"""User commands. One table defines the key bindings, the footer, the help and the palette."""
