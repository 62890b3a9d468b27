"""The table of measures. `--help` imports it, so it must not load NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tdtui.errors import make_unknown_name_error
from tdtui.settings import Settings
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.overrides import get_effective_world
lazy from tdtui.worlds.transitions import TERMINAL


@dataclass(frozen=True, kw_only=True)
class Measure:
    """One measure, with all the text that describes it."""

    name: str  # the value of --measure
    heading: str  # of a table or a tab
    label: str  # of an axis
    description: str
    direction: int  # +1 if higher is better, −1 if lower is, and 0 if neither
    is_value_based: bool = False  # computed from the learned values at each point
    is_cumulative: bool = False  # a sum since the run began, so a run's score is its last value
    needs_grid: bool = False
    has_reference_level: bool = False  # the reference solution has a score to compare with
    # For comparisons, as in "SARSA falls the least: 0.1 an episode". Unused if `direction` is 0.
    leader_phrase: str = ""
    value_template: str = "{} an episode"
    long_titles: tuple[str, ...] = ()  # these replace `label` in `titles`

    @property
    def key(self) -> str:
        """The name as it appears in CSV columns, JSON keys and record fields."""
        return self.name.replace("-", "_")

    @property
    def titles(self) -> tuple[str, ...]:
        """The alternative titles of its panel on the main screen, longest first."""
        return (*(self.long_titles or [self.label]), self.heading)

    @property
    def score_name(self) -> str:
        """The name of a whole run's score."""
        return self.heading if self.is_cumulative else f"mean {self.heading}"

    @property
    def rank_names(self) -> tuple[str, str, str]:
        """The display names of the three seeds that `Result.ranked` returns."""
        return ("best", "median", "worst") if self.direction else ("highest", "median", "lowest")


_MEASURES = (
    Measure(
        name="return",
        heading="return",
        label="return per episode",
        description="the episode's rewards, undiscounted",
        direction=+1,
        has_reference_level=True,
        leader_phrase="has the highest return",
    ),
    Measure(
        name="length",
        heading="steps",
        label="steps per episode",
        description="the episode's steps",
        direction=-1,
        leader_phrase="takes the fewest steps",
    ),
    Measure(
        name="falls",
        heading="falls",
        label="falls per episode",
        description="falls from a cliff or into a hole",
        direction=-1,
        needs_grid=True,
        leader_phrase="falls the least",
    ),
    Measure(
        name="error",
        heading="error",
        label="RMS error against the exact values",
        description="how far the learned values are from the exact ones, as a root mean square",
        direction=-1,
        is_value_based=True,
        leader_phrase="is closest to the true values",
        value_template="an error of {}",
        long_titles=(
            "value error (RMS, against the true values)",
            "value error",
        ),
    ),
    Measure(
        name="start-value",
        heading="start value",
        label="learned value of the start",
        description="V, or max Q, at the start",
        direction=0,
        is_value_based=True,
        has_reference_level=True,
    ),
    Measure(
        name="greedy-return",
        heading="greedy return",
        label="return of the greedy policy",
        description="the learned policy's return without exploration, computed exactly",
        direction=+1,
        is_value_based=True,
        has_reference_level=True,
        leader_phrase="has the best greedy policy",
        value_template="a return of {}",
    ),
    Measure(
        name="cumulative-reward",
        heading="cumulative reward",
        label="cumulative reward",
        description="all rewards since the run began, undiscounted",
        direction=+1,
        is_cumulative=True,
        leader_phrase="collects the most reward",
        value_template="{} in all",
    ),
)
MEASURES = {measure.name: measure for measure in _MEASURES}
ALWAYS_RECORDED_MEASURES = ("return", "length")


def parse_measure_names(raw_names: Iterable[object]) -> tuple[str, ...]:
    """Validate `raw_names`, and return them deduplicated and spelt with hyphens."""
    names = [str(name).strip().lower().replace("_", "-") for name in raw_names]
    for name in names:
        if name not in MEASURES:
            raise make_unknown_name_error("measure", name, MEASURES)
    return tuple(dict.fromkeys(names))


def list_measures(world: MDP) -> list[str]:
    """Return the names of the measures that apply to `world`."""
    is_grid = isinstance(world, World)
    return [name for name, measure in MEASURES.items() if is_grid or not measure.needs_grid]


def select_primary_measure(
    world: MDP, variants: Sequence[Settings], is_in_steps: bool = False
) -> str:
    """Return the measure that best distinguishes `variants` on `world`."""
    if any(map(is_prediction, variants)):
        return "error"
    return select_reward_measure(world, variants, is_in_steps)


def select_reward_measure(world: MDP, variants: Sequence[Settings], is_in_steps: bool) -> str:
    """Return the best measure that needs no exact solution. `is_in_steps` is that of the budget."""
    if is_in_steps:
        return "cumulative-reward"
    return "length" if have_equal_returns(world, variants) else "return"


def is_prediction(settings: Settings) -> bool:
    """Return whether `settings` evaluates a behaviour policy instead of improving its own.

    The returns of such a variant do not reflect what it has learned.
    """
    return settings.algorithm.value_kind == "V" or settings.policy != "own" or bool(settings.leader)


def have_equal_returns(world: MDP, variants: Sequence[Settings]) -> bool:
    """Return whether the effective world of each of `variants` has only a terminal reward."""
    variant_by_step_reward = {variant.actor.step_reward: variant for variant in variants}
    return all(
        has_only_terminal_reward(get_effective_world(world, variant))
        for variant in variant_by_step_reward.values()
    )


def has_only_terminal_reward(world: MDP) -> bool:
    """Return whether the only reward is one constant at termination, as in a maze.

    All terminated episodes then have the same undiscounted return.
    """
    table = world.table
    is_possible = (table.is_available & table.is_reachable[:, None]).ravel()[table.pair_index]
    rewards = table.outcomes.reward[is_possible]
    is_terminal = table.outcomes.events[is_possible] & TERMINAL != 0
    return not rewards[~is_terminal].any() and len(set(rewards[is_terminal].tolist())) == 1
