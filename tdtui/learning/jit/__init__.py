"""Compiling the learning loop with numba, and choosing which form of it runs."""
