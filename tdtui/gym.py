"""Importing this registers tdtui/cliff-v0, tdtui/windy-v0, ... and tdtui/Grid-v0 with Gymnasium."""

from importlib.util import find_spec

from tdtui.errors import make_missing_extra_error

if find_spec("gymnasium") is None:
    raise ModuleNotFoundError(str(make_missing_extra_error("gym", "tdtui.gym")), name="gymnasium")

from tdtui.worlds.gym_env import GridEnv, register_environments

__all__ = ["GridEnv"]

register_environments()
