"""Status messages that describe a run.

Most functions return `Alternatives`: wordings of one message, from the longest to the shortest.
"""

import re

from tdtui.formatting import format_significant
from tdtui.learning.formula import format_update_value
from tdtui.learning.learner import Learner
from tdtui.learning.step_record import StepRecord, Update
from tdtui.rendering.board.motion import find_push_origin
from tdtui.rendering.board.terrain import format_signed_reward
from tdtui.rendering.panels.labels import format_action_label, format_state_label
from tdtui.worlds.cell_kinds import WALL
from tdtui.worlds.grid import RandomReward, World
from tdtui.worlds.mdp import MDP
from tdtui.worlds.transitions import BUMPED, GUST, LULL, SLIPPED
lazy from tdtui.experiments.theory import compute_lambda_weights

type Alternatives = list[str]

_NO_REWARD_STEP_THRESHOLD = 200


def describe_agent(lane: Learner, has_colour: bool) -> Alternatives:
    """Introduce the agent of `lane`, and what it learns."""
    world = lane.world
    agent = "The yellow face is the agent." if has_colour else "The face is the agent."
    if lane.algorithm.value_kind == "Q" and "\n" in lane.settings.policy:  # a file's policy
        name, hint = lane.policy_name, "--algo td --epsilon 0"
        return [
            f"The agent follows {name}, but the greedy actions shown are those that it learns. "
            f"{hint} shows those of {name}.",
            f"It follows {name} and learns a new Q. To see {name}: {hint}",
            f"It learns a new Q. To see the given policy: {hint}",
        ]
    has_goal = isinstance(world, World) and world.has_goal
    if lane.algorithm.value_kind == "V":
        task = f"to predict each {world.state_noun}'s return"
    elif has_goal and not lane.contradiction and not lane.policy_name:
        task = "to reach the goal"
    else:
        task = "the value of each action"
    return [
        f"{agent} It learns {task} from rewards alone.",
        f"{agent} It learns {task}.",
        agent,
    ]


def describe_values(lane: Learner) -> Alternatives:
    if lane.algorithm.value_kind == "Q" and not isinstance(lane.world, World):
        return [
            "Q estimates the return after each action: the sum of the rewards still to come.",
            "Q estimates the sum of the rewards still to come.",
        ]
    if lane.algorithm.value_kind == "Q":
        return [
            "A cell shows its best action's estimated return: the sum of rewards to come.",
            "A cell shows its best action's estimated return.",
        ]
    return [
        f"A {lane.world.state_noun}'s value estimates its return: "
        "the sum of the rewards still to come.",
        "A value estimates the sum of the rewards still to come.",
    ]


def _describe_action(world: MDP, record: StepRecord) -> str:
    """Describe the step of `record` by the name of its action, which need not be a direction."""
    step = record.step
    verbs = {"explored": "explored with", "driven": "was driven to take"}
    action = format_action_label(world, step.S, step.A)
    action = f"action {action}" if action.isdecimal() else action
    clause = f"The agent {verbs.get(record.selection.mode, 'took')} {action}"
    if step.is_terminated:
        return f"{clause} and ended the episode"
    return f"{clause}, and the episode was truncated" if step.is_truncated else clause


def _describe_move(world: MDP, record: StepRecord) -> str:
    step = record.step
    if not isinstance(world, World):
        return _describe_action(world, record)
    if (kind := world.get_state_kind(step.S)).is_exit:
        return "The agent took the exit"
    if kind.destination:
        return f"The agent was teleported to {world.format_state(step.S2)}"
    direction = world.actions[step.A]
    verb = {"explored": "explored", "driven": "was driven"}.get(record.selection.mode, "moved")
    move = "The agent stayed" if direction == "stay" else f"The agent {verb} {direction}"
    if step.events & SLIPPED:
        move = f"The agent tried {direction}, slipped"
    if step.has_fallen:
        return f"{move} and fell"
    if step.has_reached_goal:
        return f"{move} and reached the goal"
    if step.is_truncated:
        return f"{move}, and the episode was truncated"
    has_moved, push_origin = step.landing_state != step.S, find_push_origin(world, step)
    if push_origin is not None:
        row, column = world.cell(push_origin)
        wind = (
            "a gust" if step.events & GUST else "a weak wind" if step.events & LULL else "the wind"
        )
        if has_moved:
            return f"{move} and {wind} pushed it"
        if world.rows[row][column] != WALL:
            return f"{move} and {wind} pushed it back"
    if step.events & BUMPED and not has_moved:
        return f"{move} and bumped"
    return f"{move} in a lull" if step.events & LULL else move


def _explain_cell_value(lane: Learner, update: Update) -> Alternatives:
    """Explain the value in the cell of `update`, if another action has a higher estimate."""
    values = lane.values[update.state]
    if not isinstance(lane.world, World):
        return []
    if update.action is None or not values[update.action] < values.max():
        return []
    suffix = ", still 0" if values.max() == 0 >= update.old else " instead"
    return [
        f"The cell shows its best action{suffix}.",
        f"The cell shows max Q{suffix}.",
        "The cell shows max Q.",
    ]


def describe_last_step(lane: Learner, record: StepRecord) -> Alternatives:
    """Describe the transition of `record`, and why a value changed. The panel has the numbers."""
    wordings = _describe_update(lane, record)
    if record.step.is_outcome_forced:
        return [f"You chose the outcome. {wording}" for wording in wordings] + wordings
    return wordings


def _describe_update(lane: Learner, record: StepRecord) -> Alternatives:
    world, step, move = lane.world, record.step, _describe_move(lane.world, record)
    if not record.updates:
        reason = record.no_update_reason
        short_reason = f"{re.split('[:,.]', reason)[0]}."
        if record.is_update_pending:
            short_reason = "The update needs A′: your next key."
        return [f"{move}. {reason}", f"{move}. {short_reason}", f"{move}."]
    update = record.updates[0]
    entry = format_state_label(world, update.state)
    if update.action is not None:
        action = format_action_label(world, update.state, update.action)
        entry = f"{action} at {entry}" if isinstance(world, World) else f"Q({entry}, {action})"
    old, new = format_update_value(update, update.old), format_update_value(update, update.new)
    if update.recorded_value is not None:
        actual = format_update_value(update, update.recorded_value)
        return [f"It wrote {actual} for {entry}, which should become {new}."]
    verb = "rises" if update.new > update.old else "drops"
    if old == new:
        verb = "stays the same" if update.new == update.old else "hardly changes"
    changes = [f"the value of {entry} {verb}", f"{entry} {verb}"]
    if update.action is not None and not isinstance(world, World):
        changes = changes[1:]

    has_window = "window" in lane.algorithm.memory_kinds
    reward_count = sum(term.kind == "reward" for term in update.terms)
    is_other_pair = update.state != step.S or update.action not in (None, step.A)
    next_selection, notes = record.next_selection, _explain_cell_value(lane, update)
    short_wordings: Alternatives = []
    if record.is_update_pending:
        earlier_step = "an earlier step" if has_window else "the previous step"
        reasons = [f"{move}. That is the A′ of {earlier_step}, so", f"It updates {earlier_step}:"]
    elif has_window and step.is_done and record.update_count > 1:
        updates = f"{record.update_count:,} waiting steps are updated"
        return [
            f"{move}. The returns are known, so {updates}.",
            f"{move}, so {updates}.",
            f"It ended the episode, so {updates}.",
        ]
    elif has_window and (is_other_pair or reward_count > 1):
        reasons = [
            f"{move}. That completes an earlier step's return, so",
            "It completed an earlier step's return, so",
        ]
    elif update.is_planning:
        reasons = [f"{move}. Planning takes the largest |δ| first:", f"{move}. By planning,"]
    elif is_other_pair:
        reasons = [f"{move}. Elsewhere,"]
    elif old == new:
        is_as_estimated = format_update_value(update, update.target) == old
        reasons = [f"{move}: as estimated, so" if is_as_estimated else f"{move}, and"]
    elif (
        lane.algorithm.is_on_policy
        and next_selection
        and next_selection.action not in next_selection.greedy_actions
        and update.delta < 0
    ):
        next_action = world.format_action(step.S2, next_selection.action)
        preposition = "" if isinstance(world, World) else " with"
        exploration = f"will explore{preposition} {next_action} next"
        reasons = [
            f"{move}. It {exploration}, which lowers the target, and",
            f"It {exploration}, which lowers the target, and",
            f"It {exploration}, and",
        ]
    else:
        comparison = "better" if update.delta > 0 else "worse"
        reasons = [f"{move}: {comparison} than estimated, so", f"{move}, so"]
        change = f"{entry.partition(' at ')[0]} {verb}"
        short_wordings = [f"{reason} {change}. {note}" for note in notes for reason in reasons]
    wordings = [f"{reason} {change}." for reason in reasons for change in changes]
    annotated = [f"{wording} {note}" for note in notes[:1] for wording in wordings[:2]]
    return [*annotated, *short_wordings, *wordings, f"{move}."]


def describe_lambda_return(lam: float) -> str:
    """Describe the weights that `lam` gives to the n-step returns."""
    one, two, three, rest = (f"{weight:.0%}" for weight in compute_lambda_weights(lam, 4))
    mix = f"{one} 1-step, {two} 2-step, {three} 3-step, {rest} longer"
    return f"λ {format_significant(lam)} mixes returns: {mix}"


def describe_first_fall(lane: Learner, step_number: int | None = None) -> Alternatives:
    """Describe the first fall of `lane` as a past event, at `step_number` if that is known."""
    time = "" if step_number is None else f", at step {step_number:,},"
    world, sentence = lane.world, f"The agent has had its first fall{time.rstrip(',')}."
    if lane.contradiction or not isinstance(world, World):
        return [sentence]
    if len(kinds := [kind for kind in world.used_cell_kinds if kind.is_fall]) != 1:
        return [sentence]
    reward = format_signed_reward(world.reward_by_symbol[kinds[0].symbol])
    effect = "sent it to the start" if kinds[0].resets_to_start else "ended the episode"
    sentence = f"The agent's first fall{time} gave reward {reward}"
    return [f"{sentence} and {effect}.", f"{sentence}."]


def describe_first_goal(lane: Learner) -> Alternatives:
    if not isinstance(lane.world, World):
        return [
            "It has ended an episode. Updates carry each reward back, state by state.",
            "Updates carry each reward back, state by state.",
        ]
    return [
        "It has found the goal. Updates carry that back, cell by cell, to the start.",
        "It has found the goal. Updates carry that to the start.",
    ]


def explain_missing_reward(lane: Learner) -> Alternatives:
    """Explain why `lane` learns nothing, if it has taken many steps without a reward."""
    if lane.has_reward or lane.step_count < _NO_REWARD_STEP_THRESHOLD:
        return []
    return ["Every reward so far was 0, so nothing leads it to a goal."]


def describe_progress(lane: Learner) -> Alternatives:
    """Describe how `lane` learns, in words that stay true while the steps are too fast to read."""
    world = lane.world
    if explanation := explain_missing_reward(lane):
        return explanation
    if lane.algorithm.value_kind == "V" or lane.policy_name or lane.is_frozen:
        return ["Each update moves an estimate part of the way to its target."]
    if not isinstance(world, World):
        return ["A state's greedy action is the one with the highest estimate."]
    if lane.goal_count or not world.has_goal:
        return [
            "Each arrow turns to the greedy action: the one with the highest estimate.",
            "Each arrow turns to the action with the highest estimate.",
        ]
    step_reward = world.rewards.step
    has_step_penalty = not isinstance(step_reward, RandomReward) and step_reward < 0
    if has_step_penalty and lane.settings.q0 >= 0 and not lane.contradiction:
        reward = format_signed_reward(world.rewards.step)
        return [
            f"Each step's reward is {reward}, so tried actions look worse, and it tries others.",
            "Tried actions look worse, so it tries others.",
        ]
    return describe_values(lane)
