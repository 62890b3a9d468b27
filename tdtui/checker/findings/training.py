"""Findings on how the agent is trained: its exploration, its settings and the length of its run."""

import numpy as np

from tdtui.checker.analysis.hypothesis import Hypothesis
from tdtui.checker.empirical_mdp import EmpiricalMDP
from tdtui.checker.findings.finding import Finding
from tdtui.checker.findings.greedy_score import GreedyScore
from tdtui.checker.parsing.action_selections import ActionSelections
from tdtui.checker.parsing.agent_history import AgentHistory
from tdtui.formatting import format_count, format_significant
from tdtui.worlds.transitions import FloatArray


def audit_training(
    history: AgentHistory,
    mdp: EmpiricalMDP,
    hypothesis: Hypothesis,
    selections: ActionSelections,
    score: GreedyScore | None,
) -> list[Finding | None]:
    """Return the result of each check, the most likely cause first."""
    has_learned = score is not None and score.is_good
    findings = [
        _detect_no_reward(history, mdp, selections),
        _detect_low_gamma(history, hypothesis),
        _detect_wrong_table_shape(history),
        None if has_learned else _detect_high_alpha(mdp, hypothesis),
        None if has_learned else _detect_vanished_alpha(hypothesis),
        _detect_nongreedy_policy(selections),
        _detect_first_action_ties(selections),
    ]
    if not (has_learned or any(findings) or hypothesis.defects):
        # A changing value may be diverging, unless its updates are known to be correct.
        findings.append(_detect_short_run(history, None if hypothesis.undecided_reason else score))
    return findings


def _detect_no_reward(
    history: AgentHistory, mdp: EmpiricalMDP, selections: ActionSelections
) -> Finding | None:
    """Report rewards that are absent, constant or too rare to learn from."""
    R, episode_count = history.R, len(history.episode_offsets) - 1
    rewarded_episodes = np.unique(history.episode[R > 0])
    advice = (
        "Explore for longer: keep ε near 1 until rewards are found, break ties at random, or start "
        "with optimistic values."
    )
    if len(history) < 100:
        return None
    if history.value_kind == "V":
        advice = "Check that the policy can reach a reward, and that step returns it."
    if not R.any():
        evidence = (
            f"Every reward was 0 in {format_count(episode_count, 'episode')}, "
            "so there is nothing to learn."
        )
    elif not np.ptp(R) and not mdp.is_terminated.any() and history.value_kind == "Q":
        evidence = f"Every reward was {format_significant(R[0])}, and no episode terminated."
        advice = "Run more episodes or allow longer ones, so that the goal is found at least once."
    elif (
        R.min() == 0 and len(rewarded_episodes) < 0.01 * episode_count and history.value_kind == "Q"
    ):
        evidence = (
            f"Only {len(rewarded_episodes):,} of {format_count(episode_count, 'episode')} had "
            "a positive reward."
        )
    else:
        return None
    # With every value tied, any action but the first shows that it was exploring.
    unrewarded = selections[selections.step < (R != 0).argmax()] if R.any() else selections
    explored_until = np.append(0, np.cumsum(~unrewarded.is_first_best - 0.1)).argmax()
    if len(late := unrewarded[explored_until:]) >= max(100, len(unrewarded) / 2):
        evidence += (
            f" Exploration was gone before the first reward: from step {late.step[0] + 1:,} on, "
            f"{late.is_first_best.mean():.0%} of the unpaid steps took the first action."
        )
    return Finding("no-reward", evidence, advice)


def _detect_low_gamma(history: AgentHistory, hypothesis: Hypothesis) -> Finding | None:
    """Report a γ so low that rewards do not propagate to earlier steps."""
    gamma = hypothesis.actual.target.gamma if hypothesis.actual else 1
    if gamma > 0.1 or len(history) < 2 * (len(history.episode_offsets) - 1):
        return None
    if not hypothesis.actual or hypothesis.actual.gamma is None:
        return None
    return Finding(
        "no-future",
        f"The updates fit γ {gamma:g}, so a reward is not passed back to the steps that led to it.",
        "Use a γ near 1, such as 0.99, and check that the next state's value reaches the target.",
    )


def _detect_nongreedy_policy(selections: ActionSelections) -> Finding | None:
    """Report a behaviour policy that is mostly random, or worse, in the last third of the run."""
    late = selections[-len(selections) // 3 :]
    epsilon = late.estimate_epsilon()
    if epsilon is None or epsilon < 0.6 or late.matches_epsilon(0.5):
        return None
    untied = late[late.best_count < late.allowed_count]
    random_rate = 1 - late.nongreedy_probability[late.nongreedy_probability > 0].mean()
    evidence = (
        f"In the last third of the trace it took a greedy action {untied.is_best.mean():.0%} of "
        f"the time, where a random policy gives {random_rate:.0%}."
    )
    if epsilon > 1 and not late.matches_epsilon(1.0):
        return Finding(
            "not-greedy",
            evidence,
            "Choose with argmax over this table's row for the current state. Look for an argmin, "
            "the wrong row or axis, or a state that is never moved on.",
        )
    # It does avoid bad actions, as softmax does.
    if late.estimate_epsilon_from_worst() < 0.6:
        return None
    evidence += f" That is ε {min(epsilon, 1):.2g}, so its returns hide what it has learned."
    advice = (
        "Run for longer, or let ε fall sooner. If it should be low by now, check that you explore "
        "when random() < ε, and that the greedy choice works where all values are negative."
    )
    return Finding("mostly-random", evidence, advice)


def _detect_first_action_ties(selections: ActionSelections) -> Finding | None:
    """Report persistent ties that go to the first action, which prevents exploration."""
    late = selections[-len(selections) // 3 :]
    ties = late.detect_first_action_bias()
    if (
        not ties
        or ((late.best_count == late.allowed_count) & (late.allowed_count > 1)).mean() < 0.5
    ):
        return None
    return Finding(
        "first-action-ties",
        f"In the last third of the trace, {ties[1]:,} of {len(late):,} choices were ties, and "
        f"{ties[0]:,} of those went to the first action, as with argmax.",
        "Draw among the best actions: rng.choice(np.flatnonzero(Q[S] == Q[S].max())).",
    )


def _detect_wrong_table_shape(history: AgentHistory) -> Finding | None:
    """Report a table whose column count differs from the environment's action count."""
    action_count = history.trace.header.get("actions")
    if (
        history.value_kind == "V"
        or not history.trace.shape
        or action_count in (None, history.column_count)
    ):
        return None
    effect = "The extra columns are never updated, yet they count in every max and argmax."
    if history.column_count < action_count:
        effect = "Some actions have no value, and so are never the best."
    return Finding(
        "table-shape",
        f"Q has {history.column_count:,} columns, "
        f"and the environment has {action_count:,} actions. {effect}",
        "Make it with np.zeros((env.observation_space.n, env.action_space.n)).",
    )


def _detect_high_alpha(mdp: EmpiricalMDP, hypothesis: Hypothesis) -> Finding | None:
    """Report a final α above 0.5 in an environment whose transitions are mostly stochastic."""
    if not (method := hypothesis.actual) or not len(method.updates) or not method.alpha.is_observed:
        return None
    low, high = method.alpha.get_bounds(method.updates[-len(method.updates) // 10 :])
    alpha = float(np.median(low + high) / 2)
    fraction = np.average(mdp.probabilities < 1, weights=mdp.counts)
    if np.median(low) <= 0.5 or fraction < 0.5:
        return None
    return Finding(
        "alpha-too-high",
        f"Outcomes here vary: {fraction:.0%} of the steps took an action that has had more than "
        f"one outcome. With α {alpha:.2g}, a value is mostly its last outcome, and never settles.",
        "Use an α of 0.1 or less, or let it fall with the visits.",
    )


def _detect_vanished_alpha(hypothesis: Hypothesis) -> Finding | None:
    """Report an α that decays to nearly 0 in the first half of the run."""
    if (
        not (method := hypothesis.actual)
        or method.alpha.depends_on_visits
        or not len(method.updates)
    ):
        return None
    _, high = method.alpha.get_bounds(method.updates)
    is_negligible = high < min(1e-4, high.max() / 100)
    if (
        not is_negligible.any()
        or method.updates.step[is_negligible.argmax()] > len(method.updates.history) / 2
    ):
        return None
    return Finding(
        "alpha-gone",
        f"α is below 0.0001 from episode {method.updates.episode[is_negligible.argmax()] + 1:,} "
        "on, so "
        "almost nothing is learned in most of the run.",
        "Let α fall more slowly, or give it a floor such as 0.01.",
    )


def _detect_short_run(history: AgentHistory, score: GreedyScore | None) -> Finding | None:
    """Report too few visits per pair, or a start value that has not converged."""
    visits = np.bincount(history.step_pairs)
    rare_fraction = visits[visits < 5].sum() / visits.sum()
    advice = "Run more episodes. If there are very many states, bin them more coarsely."
    if rare_fraction > 0.5 and len(history) >= 20:
        evidence = (
            f"{rare_fraction:.0%} of the steps were on entries that were visited fewer than 5 "
            "times."
        )
        return Finding("too-short", evidence, advice)

    start = history.S[history.episode_offsets[:-1]]
    steps = (0, 2 * len(history) // 3, len(history))
    first, middle, last = (history.get_table_at(step)[start].max(axis=1).mean() for step in steps)
    if score and abs(last - middle) > 0.25 * abs(last - first) > 0:
        evidence = (
            f"Its greedy policy is not good yet, and the start's value is still moving: from "
            f"{format_significant(middle)} to {format_significant(last)} in the last third of "
            "the trace."
        )
        return Finding("too-short", evidence, "Run more episodes.")
    return None


def describe_reshaped_reward(history: AgentHistory, used_rewards: FloatArray) -> Finding:
    """Report that the updates use `used_rewards`, which are not the environment's."""
    steps = np.flatnonzero(np.abs(used_rewards - history.R) > 0)
    first_step = steps[0]
    qualifier = " at an episode's end" if history.ending[steps].all() else ""
    return Finding(
        "reshaped-reward",
        f"In {format_count(len(steps), 'step')}{qualifier}, "
        "the update uses another reward than the "
        f"environment gave: at step {first_step + 1:,}, "
        f"{format_significant(used_rewards[first_step])} for "
        f"{format_significant(history.R[first_step])}. The updates were checked with your rewards.",
        "If you meant that, make sure that it leaves the best policy as it was. If not, look at "
        "how R enters the target.",
    )
