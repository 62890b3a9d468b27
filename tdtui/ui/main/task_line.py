"""The statement of the task, which is shown above the grid."""

from functools import lru_cache

from tdtui.learning.learner import Learner
from tdtui.rendering.board.terrain import format_signed_reward
from tdtui.rendering.panels.labels import format_state_label
from tdtui.worlds.description import describe_schedule
from tdtui.worlds.grid import World
from tdtui.worlds.mdp import MDP


def list_task_wordings(lane: Learner) -> tuple[str, ...]:
    """List wordings of the task of `lane`, the longest first."""
    if lane.algorithm.value_kind == "V":
        task = "Estimate the expected return from each state"
        return f"{task}, following the {lane.policy_name}.", f"{task}."
    if lane.contradiction:
        return ("Maximise the return, in a world that differs from this map.",)
    if isinstance(lane.world, World):
        return _list_control_wordings(lane.world)
    return _list_named_wordings(lane.world)


@lru_cache(maxsize=4)
def _list_named_wordings(world: MDP) -> tuple[str, ...]:
    table, task = world.table, "Maximise the return."
    rewards = table.outcomes.reward[table.is_known.ravel()[table.pair_index]]
    low, high = format_signed_reward(rewards.min()), format_signed_reward(rewards.max())
    brief = f"{task} " + (
        f"Each reward is {low}." if low == high else f"Rewards are {low} to {high}."
    )
    if table.is_terminal.sum() != 1:
        return brief, task
    end = format_state_label(world, int(table.is_terminal.argmax()))
    return f"{brief} The terminal state is {end}.", brief, task


@lru_cache(maxsize=4)
def _list_control_wordings(world: World) -> tuple[str, ...]:
    symbols = set("".join(world.rows))
    goal_rewards = {world.reward_by_symbol[goal] for goal in symbols & set(world.goal_symbols)}
    task = "Reach the goal." if world.is_goal_terminal else "Reach the goal and stay there."
    if len(goal_rewards) != 1:
        task = "Maximise the return."
    rewards = [("each step", world.rewards.step, "")] if world.rewards.step else []
    if len(goal_rewards) == 1 and goal_rewards != {world.rewards.step}:
        rewards.append(("the goal", goal_rewards.pop(), ""))
    for kind in world.used_cell_kinds:
        if kind.is_hazard:
            effect = " and ends the episode" if kind.is_terminal else ""
            effect = " and returns the agent to the start" if kind.resets_to_start else effect
            rewards.append((kind.noun_phrase, world.reward_by_symbol[kind.symbol], effect))
        elif kind.destination:
            subject = f"leaving {kind.symbol}"
            rewards.append((subject, world.reward_by_symbol[kind.symbol], " and teleports"))

    dynamics = "".join(f" {sentence}" for sentence in describe_schedule(world))
    if any(any(wind.strengths) for wind in world.winds):
        dynamics += f" The wind pushes the agent{', with random gusts' if world.gusts else ''}."
    if world.slip:
        dynamics += f" A move slips sideways with probability {world.slip:.2g}."

    def format_rewards(has_effects: bool) -> str:
        text = "; ".join(
            f"{subject} has {'' if index else 'reward '}{format_signed_reward(reward)}"
            + (effect if has_effects else "")
            for index, (subject, reward, effect) in enumerate(rewards)
        )
        return f" {text[0].upper()}{text[1:]}." if text else ""

    brief = task + format_rewards(has_effects=False)
    return task + format_rewards(has_effects=True) + dynamics, brief + dynamics, brief, task
