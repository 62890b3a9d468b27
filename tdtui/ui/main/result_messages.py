"""Status messages on what a run has learned, and what to try next."""

from tdtui.formatting import format_significant
from tdtui.learning.learner import Learner
from tdtui.rendering.board.terrain import format_signed_reward
from tdtui.rendering.panels.labels import can_slip
from tdtui.rendering.panels.run_statistics import RunStatistics
from tdtui.settings import Settings
from tdtui.solver.path import GreedyPath
from tdtui.ui.main.messages import Alternatives
from tdtui.worlds.cell_kinds import WALL
from tdtui.worlds.grid import World
from tdtui.worlds.transitions import FELL
lazy from tdtui.rendering.performance_summary import NOISE_CAVEAT


def explain_missing_path(lane: Learner, path: GreedyPath) -> Alternatives:
    """Explain why the greedy `path` does not reach a goal. The legend says where it ends."""
    if path.outcome == "ends" and isinstance(lane.world, World):
        row, column = lane.world.cell(path.end_state)
        reward = format_signed_reward(lane.world.reward_by_symbol[lane.world.rows[row][column]])
        sentence = f"Its greedy path ends in a terminal cell with reward {reward}"
        return [f"{sentence}, not at the goal.", f"{sentence}."]
    if isinstance(lane.world, World) and not lane.world.has_goal:
        return ["There is no goal: each arrow is the action with the highest estimate."]
    if not lane.goal_count:
        target = "a goal" if isinstance(lane.world, World) else "a terminal state"
        return [f"It has never reached {target}. space continues learning."]
    if lane.world.table.has_random_moves:  # even the optimal policy's path may loop
        return ["The greedy path leaves out slips and gusts, which a policy may rely on."]
    problem = {"loops": "loops", "falls": "falls"}.get(path.outcome, "stops at a tie")
    if lane.settings.gamma < 0.5 and "gamma" not in lane.unknown_keys:
        gamma = format_significant(lane.settings.gamma)
        return [f"Its greedy path {problem}: with γ at {gamma}, later rewards hardly count."]
    remedy = "A smaller α steadies them." if path.outcome == "loops" else "space continues."
    sentence = f"Its greedy path {problem} for now: estimates still vary."
    return [f"{sentence} {remedy}", sentence]


def _explain_path(lane: Learner, path: GreedyPath) -> str:
    """Explain the shape of `path`, which reaches a goal."""
    world, table = lane.world, lane.world.table
    if lane.policy_name or lane.is_frozen:
        return "Its policy is fixed, so only the estimates have changed."
    if not isinstance(world, World):
        return "Its policy takes each state's action with the highest estimate."
    hazards = [kind.noun_phrase for kind in world.used_cell_kinds if kind.is_fall]
    if hazards and lane.settings.epsilon > 0:
        events = table.outcomes.events[table.nominal_outcome[list(path.states[:-1])]]
        edge_fraction = (events & FELL).any(axis=1).mean()
        if lane.algorithm.is_on_policy and edge_fraction <= 1 / 4:
            return f"Its path avoids {hazards[0]}, where exploration risks a fall."
        if not lane.algorithm.is_on_policy and edge_fraction > 1 / 2:
            return f"It walks by {hazards[0]}, as its targets ignore exploration."
    if winds := [wind for wind in world.winds if any(wind.strengths)]:
        positions = [world.cell(state)[winds[0].axis == "column"] for state in path.states]
        start, goal = positions[0], positions[-1]
        passes_goal = any((position - goal) * (goal - start) > 0 for position in positions)
        if passes_goal and not any(WALL in row for row in world.rows):
            return "To offset the wind, it passes the goal and turns back."
        return "Its path allows for the wind, learned from rewards alone."
    return "Its path follows each cell's highest estimate."


def describe_race_offer(settings: Settings, setting_key: str) -> str:
    """Describe the lane that `x` adds to `settings` while `setting_key` is selected."""
    setting = settings.get_setting(setting_key)
    if setting_key == "algo":
        return f"x races {setting.format_value(setting.get_adjacent_value(settings.algo, 1))}."
    return f"x races another {setting.label}."


def append_lab_offer(verdict: str) -> Alternatives:
    """Return a race's `verdict` with each wording of the offer of the lab, longest first."""
    offers = [" l tries many seeds.", ""]
    if NOISE_CAVEAT not in verdict:
        offers.insert(0, " Was it luck? l tries many seeds.")
    return [f"{verdict}{offer}" for offer in offers]


def describe_result(
    statistics: RunStatistics, measure: str, path: GreedyPath, lane_index: int, race_offer: str
) -> Alternatives:
    """Describe what the lane at `lane_index` learned and why, and suggest what to try next."""
    lane = statistics.lanes[lane_index]
    if verdict := statistics.describe_race(measure, lane_index):
        return append_lab_offer(verdict[0])
    has_path = isinstance(lane.world, World) or (lane.goal_count and not can_slip(lane.world))
    if measure == "error" or not has_path:
        sentence = "E compares its estimates with the true values."
    elif can_slip(lane.world) and lane.goal_count:
        sentence = "Its arrows allow for slips, so no one path shows them."
    elif path.outcome == "goal":
        sentence = _explain_path(lane, path)
    else:
        return explain_missing_path(lane, path)
    offer = f"{sentence} {race_offer}".strip()
    return [f"{offer} L opens the lessons.", offer, f"{sentence} L opens the lessons.", sentence]
