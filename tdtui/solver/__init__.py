"""Exact solutions of an MDP. `exact` and `step_limit` are the interface; they load SciPy lazily."""
