"""The Textual app: the session, screens, widgets and key bindings."""
