"""Watch temporal-difference learning happen in your terminal."""

# Each is imported when it is first used, so that `import tdtui` does not wait for NumPy.
lazy from tdtui.api import figure, run, solve
lazy from tdtui.checker.recorder import Recorder, record
lazy from tdtui.errors import InputError
lazy from tdtui.worlds.load import load_world

__all__ = ["InputError", "Recorder", "figure", "load_world", "record", "run", "solve"]
