"""The editor, which changes a world or a policy while the agent learns."""
