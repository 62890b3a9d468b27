"""Translation of a user's rule into the source that numba compiles.

numba differs from Python in many cases, so it never gets the user's code. The translator infers
the type of every expression and accepts only an allowlist of operations on those types. Each either
equals Python's or has a guard that raises where it might not. The interpreter then repeats the
step, so any error is Python's own.
"""
