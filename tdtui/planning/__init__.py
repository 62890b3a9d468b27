"""Dynamic programming on any MDP, one sweep at a time. Start reading at `methods.py`."""
