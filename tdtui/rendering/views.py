"""What the cells can show of a learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdtui.learning.learner import Learner
from tdtui.learning.reference_solution import ReferenceSolution
from tdtui.rendering.colormaps import ColourScale
from tdtui.worlds.grid import RandomReward, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BoolArray, FloatArray, IntArray
lazy from tdtui.rendering.slicing import infer_slicing

_OUTLIER_STEP_COUNT = 4  # an action is an outlier only if it loses more than so many step rewards
_MAX_SHORT_ROW_LENGTH = 9  # actions, as on a grid
_MAX_SCALE_SAMPLE_COUNT = 50_000


def is_drawn_as_table(world: MDP) -> bool:
    """Return whether the board of `world` has a row for each state, and not a tile."""
    return not isinstance(world, World) and infer_slicing(world) is None


def is_drawn_as_slices(world: MDP) -> bool:
    """Return whether the board of `world` shows one of several slices."""
    slicing = None if isinstance(world, World) else infer_slicing(world)
    return slicing is not None and len(slicing.occupiable_slices) > 1


class PairValues(NamedTuple):
    """What a table shows, by [state, action]."""

    quantity: str  # the name of `values`, for the legend
    values: FloatArray | IntArray
    is_known: BoolArray  # the other pairs are unavailable or untried, and have no colour

    def sample_values(self) -> FloatArray:
        """Return the known values, or of a large table those of evenly spaced rows."""
        rows = slice(None, None, 1 + np.count_nonzero(self.is_known) // _MAX_SCALE_SAMPLE_COUNT)
        return self.values[rows][self.is_known[rows]].astype(float)


@dataclass(frozen=True)
class Layer:
    """What each tile shows, by state."""

    quantity: str  # the name of `values`, for the legend
    values: FloatArray  # a tile's colour and number; NaN where it has neither
    arrows: IntArray  # a bit for each greedy action; 0 where none is preferred
    lists_ties: bool = False  # tied actions each get an arrow, and not one dot
    is_learned: bool = False  # `values` are those that an update changes
    is_integer: bool = False
    action_values: FloatArray | None = None  # by [state, action], in the action view
    is_outlier: BoolArray | None = None  # by [state, action]: far below every state's value
    optimal_arrows: IntArray | None = None  # where the greedy action is not optimal
    has_greedy_arrows: bool = True  # otherwise `arrows` are the actions that `values` belong to
    pairs: PairValues | None = None  # only for a table

    @property
    def short_quantity(self) -> str:
        """`quantity` for the heading of a narrow column."""
        return "error" if "−" in self.quantity else self.quantity.rpartition("true ")[2]


def to_bitmask(is_set: BoolArray) -> IntArray:
    """Pack each row of `is_set` into an integer, with the first column as the lowest bit."""
    if is_set.shape[1] <= _MAX_SHORT_ROW_LENGTH:
        return is_set @ (1 << np.arange(is_set.shape[1]))
    packed = np.zeros((len(is_set), 8), np.uint8)
    packed[:, : (is_set.shape[1] + 7) // 8] = np.packbits(is_set, axis=1, bitorder="little")
    return packed.view("<i8").ravel()


def _compute_row_maxima(table: FloatArray) -> FloatArray:
    # NumPy is slow at reducing many short rows, so those are reduced column by column.
    is_short = table.shape[1] <= _MAX_SHORT_ROW_LENGTH
    maxima: FloatArray = np.fmax.reduce(list(table.T)) if is_short else np.fmax.reduce(table, 1)
    return maxima


def _mask_missing_actions(world: MDP, table: FloatArray) -> FloatArray:
    """Return `table` with NaN for each action that a state lacks. V is returned unchanged."""
    mask = world.table.action_mask
    return table if mask is None or mask.shape != table.shape else np.where(mask, table, np.nan)


def _find_best_bits(world: MDP, table: FloatArray) -> IntArray:
    """Return a bit for each available action with the highest value in its row."""
    table = _mask_missing_actions(world, table)
    return to_bitmask(_compute_row_maxima(table)[:, None] == table)


def _find_greedy_bits(world: MDP, table: FloatArray) -> IntArray:
    """Return `_find_best_bits`, or 0 where that is every action of the state."""
    bits, mask = _find_best_bits(world, table), world.table.action_mask
    has_mask = mask is not None and mask.shape == table.shape
    all_bits = to_bitmask(world.table.is_available) if has_mask else (1 << table.shape[1]) - 1
    return np.where(bits == all_bits, 0, bits)


def _build_pairs(
    world: MDP, quantity: str, values: FloatArray | IntArray, is_known: BoolArray | None = None
) -> PairValues | None:
    """Return `values` for a table, or None if `world` is drawn as tiles or `values` is V."""
    if values.shape != world.table.shape or not is_drawn_as_table(world):
        return None
    is_available = world.table.is_available
    return PairValues(
        quantity, values, is_available if is_known is None else is_known & is_available
    )


def build_value_layer(
    world: MDP,
    values: FloatArray,
    tried: BoolArray | None = None,
    arrows: FloatArray | None = None,
    is_q: bool = False,
) -> Layer:
    """Return the layer for Q, or for V in one column.

    With `tried`, by [state, action], the values are learned and a state of Q with no tried action
    stays empty. The row maxima of `arrows` are the policy, if those of `values` are not.
    `is_q` tells Q from V in a world with one action.
    """
    is_shown = is_actionable = world.table.is_actionable
    has_actions = is_q or values.shape[1] > 1
    pairs = _build_pairs(world, "Q", values, tried) if has_actions else None
    if tried is not None and has_actions:
        if world.table.action_mask is not None:
            tried = tried & world.table.action_mask
        is_shown = is_shown & (to_bitmask(tried) > 0)
    values = _mask_missing_actions(world, values)
    maxima = _compute_row_maxima(values)
    if arrows is None and has_actions:
        greedy_bits = to_bitmask(maxima[:, None] == values) * is_shown
    else:
        greedy_bits = _find_greedy_bits(world, values if arrows is None else arrows) * is_actionable
    return Layer(
        "max Q" if has_actions else "V",
        np.where(is_shown, maxima, np.nan),
        greedy_bits,
        lists_ties=tried is None,
        is_learned=tried is not None,
        pairs=pairs,
    )


def build_sweep_layer(world: MDP, V: FloatArray, Q: FloatArray, policy: BoolArray) -> Layer:
    """Return the layer for a planner's `V`, with `policy` as arrows. `Q` is −∞ where unknown."""
    is_available = world.table.is_available
    arrows, all_bits = to_bitmask(policy), to_bitmask(is_available)
    pairs = _build_pairs(world, "Q", Q, np.isfinite(Q)) if is_drawn_as_table(world) else None
    return Layer(
        "V",
        np.where(world.table.is_actionable, V, np.nan),
        np.where(arrows == all_bits, 0, arrows),
        lists_ties=True,
        is_learned=True,
        pairs=pairs,
    )


def build_empty_layer(world: MDP) -> Layer:
    """Return a layer with no values and no arrows."""
    return Layer("", np.full(world.state_count, np.nan), np.zeros(world.state_count, np.int64))


def _build_learned_layer(lane: Learner, reference: ReferenceSolution | None = None) -> Layer:
    tried = (lane.visits > 0) | (lane.values != lane.settings.q0)
    is_q = lane.algorithm.value_kind == "Q"
    arrows = None if is_q and not lane.policy_name else lane.action_preferences
    return build_value_layer(lane.world, lane.values, tried, arrows, is_q)


def _measure_step_reward(world: MDP) -> float:
    """Return the size of an ordinary step's reward."""
    if not isinstance(world, World):
        rewards = world.table.outcomes.reward
        return float(np.median(np.abs(rewards[:: 1 + len(rewards) // _MAX_SCALE_SAMPLE_COUNT])))
    reward = world.rewards.step
    return max(map(abs, reward.values if isinstance(reward, RandomReward) else [reward]))


def _build_action_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    layer = _build_learned_layer(lane)
    if lane.algorithm.value_kind == "V":
        return layer
    is_shown = np.isfinite(layer.values)
    action_values = np.where(is_shown[:, None] & lane.world.table.is_available, lane.values, np.nan)
    spread = float(np.ptp(layer.values[is_shown])) if is_shown.any() else 0.0
    margin = np.fmax(spread, _OUTLIER_STEP_COUNT * _measure_step_reward(lane.world))
    is_outlier = action_values < min(0.0, layer.values[is_shown].min(initial=0.0) - margin)
    return replace(layer, quantity="Q", action_values=action_values, is_outlier=is_outlier)


def _build_visited_layer(lane: Learner, quantity: str, values: FloatArray | IntArray) -> Layer:
    """Return `values` in the visited states, beside the greedy arrows."""
    is_visited = lane.visits.any(axis=1) & lane.world.table.is_actionable
    return Layer(quantity, np.where(is_visited, values, np.nan), _build_learned_layer(lane).arrows)


def _build_visits_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    layer = _build_visited_layer(lane, "visits", lane.visits.sum(axis=1))
    pairs = _build_pairs(lane.world, "visits", lane.visits, lane.visits > 0)
    return replace(layer, is_integer=True, pairs=pairs)


def _build_td_error_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    layer = _build_visited_layer(lane, "last δ", lane.td_errors)
    return replace(layer, arrows=np.zeros_like(layer.arrows))  # δ may be another action's


def _build_trace_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    """Return the traces, or the weight of the newest reward for each step in the window."""
    layer, world = build_empty_layer(lane.world), lane.world
    weights, arrows = layer.values, layer.arrows
    pair_weights = np.zeros(world.table.shape)
    for state, action, weight in lane.eligible_pairs.pairs:
        weights[state] = np.fmax(weights[state], weight)
        if action is not None:
            arrows[state] |= 1 << action
            pair_weights[state, action] = max(pair_weights[state, action], weight)
    quantity = "weight" if lane.eligible_pairs.kind == "window" else "trace z"
    pairs = _build_pairs(world, quantity, pair_weights, pair_weights > 0)
    return Layer(quantity, weights, arrows, lists_ties=True, has_greedy_arrows=False, pairs=pairs)


def _build_true_value_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    if reference is None:
        return build_empty_layer(lane.world)
    is_q = lane.algorithm.value_kind == "Q"
    layer = build_value_layer(lane.world, reference.values, is_q=is_q)
    if is_q:
        arrows = to_bitmask(reference.is_optimal)
    else:
        arrows = _find_greedy_bits(lane.world, lane.action_preferences)
    arrows = arrows * np.isfinite(layer.values)
    pairs = layer.pairs and layer.pairs._replace(quantity=f"{reference.qualifier} Q")
    return replace(
        layer, quantity=f"{reference.qualifier} {layer.quantity}", arrows=arrows, pairs=pairs
    )


def _build_error_layer(lane: Learner, reference: ReferenceSolution | None) -> Layer:
    if reference is None:
        return build_empty_layer(lane.world)
    errors = reference.compute_state_errors(lane.values)
    layer = Layer(f"learned − {reference.qualifier}", errors, _build_learned_layer(lane).arrows)
    if lane.algorithm.value_kind == "V":
        return layer
    is_wrong = reference.find_suboptimal_states(lane.values)
    greedy_bits = _find_best_bits(lane.world, lane.values)
    pairs = None
    if is_drawn_as_table(lane.world):
        with np.errstate(invalid="ignore"):  # a missing action's value may be infinite
            pair_errors = lane.values - reference.values
        pairs = _build_pairs(lane.world, layer.quantity, pair_errors, reference.error_mask)
    return replace(
        layer,
        pairs=pairs,
        arrows=np.where(is_wrong, greedy_bits, layer.arrows),
        optimal_arrows=to_bitmask(reference.is_optimal) * is_wrong,
    )


@dataclass(frozen=True)
class View:
    title: str
    tab: str
    description: str
    build_layer: Callable[[Learner, ReferenceSolution | None], Layer]
    is_diverging: bool = False
    is_logarithmic: bool = False
    needs_solver: bool = False

    def compute_scale(self, layers: Sequence[Layer]) -> ColourScale:
        """Return one colour scale for all of `layers`. Outliers do not stretch it."""
        values = [
            layer.values
            if layer.action_values is None or layer.is_outlier is None
            else layer.action_values[~layer.is_outlier]
            for layer in layers
        ]
        values += [layer.pairs.sample_values() for layer in layers if layer.pairs]
        return ColourScale.from_values(values, self.is_diverging, self.is_logarithmic)


VALUES = View(
    "values",
    "values",
    "Each state's value, V or max Q, and its greedy action",
    _build_learned_layer,
)
ACTIONS = View(
    "action values",
    "actions",
    "Each action's value; on a grid, each side of a cell is one action",
    _build_action_layer,
)
VISITS = View(
    "visits",
    "visits",
    "How many steps began in each state",
    _build_visits_layer,
    is_logarithmic=True,
)
TD_ERROR = View(
    "last TD error",
    "TD error",
    "Each state's last TD error δ: the target minus the estimate",
    _build_td_error_layer,
    is_diverging=True,
)
TRACES = View(
    "traces",
    "traces",
    "The recent steps that the next reward will reach, and how strongly",
    _build_trace_layer,
)
TRUE_VALUES = View(
    "true values",
    "true values",
    "The exact values and greedy actions at convergence",
    _build_true_value_layer,
    needs_solver=True,
)
ERRORS = View(
    "value error",
    "value error",
    "Each state's largest value error: an estimate minus its true value",
    _build_error_layer,
    is_diverging=True,
    needs_solver=True,
)
VIEWS = (VALUES, ACTIONS, VISITS, TD_ERROR, TRACES, TRUE_VALUES, ERRORS)


def list_available_views(lanes: Sequence[Learner]) -> list[View]:
    """Without those that would show nothing of these learners."""
    views = list(VIEWS)
    if not any({"window", "traces", "z"} & set(lane.algorithm.memory_kinds) for lane in lanes):
        views.remove(TRACES)
    has_q = any(lane.algorithm.value_kind == "Q" for lane in lanes)
    if not has_q or is_drawn_as_table(lanes[0].world):  # whose every view shows the actions
        views.remove(ACTIONS)
    return views
