"""The update rules, the loop that applies them, and the learner that owns their state."""
