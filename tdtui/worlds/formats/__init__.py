"""Reading and writing worlds and policies as files."""
