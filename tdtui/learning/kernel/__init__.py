"""The learning loop and the operations that rules call. All run interpreted or compiled by numba.

So nothing here allocates, and all of it works on numbers and arrays alone.
"""
