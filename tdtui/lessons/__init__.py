"""Lessons: parsing their files, evaluating their pages, and storing the user's progress."""
