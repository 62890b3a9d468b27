"""The sentence that describes each phase of a step."""

from tdtui.formatting import format_significant
from tdtui.learning.rounding import round_update
from tdtui.learning.step_record import ActionSelection
from tdtui.rendering.panels.labels import is_blocked, is_pushed
from tdtui.rendering.panels.phases import PhasedStep
from tdtui.worlds.transitions import GUST, LULL, SLIPPED
lazy from tdtui.rendering.panels.expected_backup import format_expected_value

_CAUSES = (
    (SLIPPED, "slipped sideways"),
    (LULL, "met a wind one weaker than usual"),
    (GUST, "met a wind one stronger than usual"),
)


def describe_phase(phased: PhasedStep) -> str:
    record = phased.record
    if phased.rule_step and phased.source_line_index is not None:
        return phased.rule_step.describe_line(phased.source_line_index)
    if phased.phase == "choose":
        carried = "A is the last step's A′. " if record.selection.is_carried_over else ""
        return carried + _describe_selection(phased, record.selection)
    if phased.phase == "choose next" and record.next_selection:
        return _describe_selection(phased, record.next_selection)
    if phased.phase == "move":
        return _describe_transition(phased)
    if not record.updates or record.is_update_pending:
        return record.no_update_reason
    update = record.updates[0]
    if phased.phase == "target" and update.is_planning:
        return "The queued pair with the largest |δ| goes first. The model gives its R and S′."
    if phased.phase == "target" and (backup := phased.expected_backup):
        value = format_expected_value(phased, backup)
        if not backup.others:
            return f"Nothing in this target is random, so it is the expected backup, {value}."
        return f"The target is one sample. Its mean, the expected backup, is {value}."
    if phased.phase == "target":
        return "The target is the reward, plus the discounted estimate of what follows."
    if phased.phase == "error":
        delta = round_update(update).delta
        comparison = "better than" if delta > 0 else "worse than" if delta else "just as"
        return f"The TD error δ is the target minus the estimate: {comparison} expected."
    if phased.phase == "update":
        return "The estimate moves toward the target, by α times δ."
    if update.is_planning:
        return "Pairs that lead to the changed state are queued, so the change spreads backward."
    if any(planned.bonus for planned in record.updates):
        return "Planning adds κ·√τ for a pair last taken τ steps ago. The largest is shown."
    return "Planning makes the same update again, on steps sampled from the model."


def _describe_selection(phased: PhasedStep, selection: ActionSelection) -> str:
    if not phased.after.has_known_policy:
        return "The agent chose this action. Its policy's probabilities are unknown."
    actor = phased.after.settings.actor
    if actor.algorithm.has_policy and actor.policy == "own" and selection.mode != "driven":
        return "The action was drawn with the probabilities of the rule's policy."
    return _describe_epsilon_greedy(selection)


def _describe_transition(phased: PhasedStep) -> str:
    step, world = phased.record.step, phased.after.world
    clauses = [f"The agent tried {world.format_action(step.S, step.A)}"]
    clauses += [clause for event, clause in _CAUSES if step.events & event]
    if is_pushed(world, step):
        clauses.append("was pushed by the wind")
    if is_blocked(world, step):
        clauses.append("was stopped by the boundary or a wall")
    # The Update panel shows the outcome, so only its causes and consequences are described.
    sentences = [f"{', '.join(clauses[:-1])} and {clauses[-1]}."] if clauses[1:] else []
    if step.is_outcome_forced:
        sentences.insert(0, "You chose this outcome.")
    if step.is_terminated:
        sentences.append("S′ is terminal, so its value is 0.")
    elif step.has_fallen and step.landing_state != step.S2:
        sentences.append("The cliff sends the agent back to the start; the episode goes on.")
    return " ".join(sentences) or "The environment returns the reward R and the next state S′."


def _describe_epsilon_greedy(selection: ActionSelection) -> str:
    if selection.mode == "driven":
        return "You drove: this action replaced the policy's."
    epsilon, tie_count = format_significant(selection.epsilon), len(selection.greedy_actions)
    if selection.mode == "explored":
        suffix = " (a greedy one)" if selection.action in selection.greedy_actions else ""
        return f"It explored (ε = {epsilon}), so it took a random action{suffix}."
    action_text = (
        f"one of {tie_count} tied greedy actions" if tie_count > 1 else "the greedy action"
    )
    return f"It did not explore (ε = {epsilon}), so it took {action_text}."
