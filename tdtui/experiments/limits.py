"""Size limits of an experiment. The command line imports this before NumPy is loaded."""

from tdtui.settings import MAX_EPISODES, Setting

MAX_RUNS = 1_000_000
MAX_STEPS = 10_000_000_000
DEFAULT_EPISODE_COUNT = 500
MAX_STORED_VALUES = 40_000_000  # variants times the episodes, the runs or the Q values of each


def _make_count_setting(key: str, description: str, maximum: int) -> Setting:
    return Setting(key, key, description, (), bounds=(1, maximum), is_integer=True)


EPISODES_SETTING = _make_count_setting("episodes", "Episodes in each run", MAX_EPISODES)
STEPS_SETTING = _make_count_setting("steps", "Steps in each run, in place of episodes", MAX_STEPS)
RUNS_SETTING = _make_count_setting("runs", "Runs of each variant; run i uses seed + i", MAX_RUNS)
SMOOTH_SETTING = _make_count_setting(
    "smooth", "Episodes, or steps, to average each point of a drawn curve over", MAX_STEPS
)


def compute_default_window(episodes: int) -> int:
    """Return the size of the early and late windows: a fifth of `episodes`, at most 100."""
    return max(1, min(100, episodes // 5))
