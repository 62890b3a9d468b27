"""Adapters from a user's functions to the loop's rule(agent, step) and choose(agent, S)."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tdtui.learning.kernel import policy
from tdtui.learning.kernel.agent import ANY, Agent, Experience
from tdtui.learning.kernel.loop import ActionSelector, UpdateRule
from tdtui.learning.kernel.workspace import (
    begin_rule_call,
    clear_rows,
    end_rule_call,
    fill_epsilon_greedy,
    get_step_size,
    prepare_terminal_row,
    sample_from_pi,
)
from tdtui.learning.user_rules.signature import RuleSignature

UPDATE_ARGUMENTS = "agent, S, A, R, S2, A2, done, alpha"
PROBABILITY_SUM_TOLERANCE = 1e-6

# The expression for each argument. Interpreted calls must convert memoryviews to ndarrays.
ACTIONS_EXPRESSION = "table(agent.workspace.actions)"
_ARGUMENT_EXPRESSIONS = {
    "Q": "table(agent.workspace.Q)",
    "V": "table(agent.workspace.Q)[:, 0]",
    "pi": "table(agent.workspace.pi)",
    "z": "table(agent.workspace.z){column}",
    "M": "table(agent.workspace.M){column}",
    "N": "read_only(agent.workspace.N){column}",
    "t": "agent.status.step_count",
    "episode": "agent.status.episode_count + 1",
    "prob": "agent.workspace.action_probability[0]",
    "gamma": "agent.params.gamma",
    "epsilon": "agent.status.epsilon",
    "lam": "agent.params.lam",
    "rng": "agent.rng",
}
_POLICY_ARGUMENT_EXPRESSIONS = {  # its tables have no spare row
    "Q": "read_only(agent.policy)",
    "z": "table(agent.workspace.z)[: len(agent.values)]",
    "M": "table(agent.workspace.M)[: len(agent.values)]",
    "N": "read_only(agent.visits)",
    "alpha": "agent.status.alpha",
}
# Where states have different actions, these replace or wrap the expressions above.
_RAGGED_EXPRESSIONS = {
    "A": f"find_action_index({ACTIONS_EXPRESSION}, S, A)",
    "A2": f"find_action_index({ACTIONS_EXPRESSION}, S2, A2)",
    "pi": f"gather_entries(table(agent.workspace.pi), {ACTIONS_EXPRESSION}, S2)",
}
_TABLE_NAMES = ("Q", "z", "M", "N")


class RuleAdapters(NamedTuple):
    rule: UpdateRule
    choose_action: ActionSelector
    fill_pi: Callable[[Agent, int], None]


def format_call_arguments(
    signature: RuleSignature, parameter_names: list[str], is_policy: bool, is_ragged: bool
) -> str:
    """Return the source of the keyword arguments for a function with `signature`.

    `parameter_names` gives the order of the workspace's rule parameters. The result contains only
    names, and never the user's code. `is_ragged` selects the view in ragged.py.
    """
    expressions = (
        _ARGUMENT_EXPRESSIONS | _POLICY_ARGUMENT_EXPRESSIONS
        if is_policy
        else dict(_ARGUMENT_EXPRESSIONS)
    )
    if is_ragged:
        expressions |= _RAGGED_EXPRESSIONS
        if "V" not in signature.argument_names:
            expressions |= {
                name: f"ragged({expressions[name]}, {ACTIONS_EXPRESSION})" for name in _TABLE_NAMES
            }
    for parameter in signature.rule_parameters:
        value = f"agent.workspace.rule_parameters[{parameter_names.index(parameter.name)}]"
        expressions[parameter.name] = f"int({value})" if parameter.is_integer else value
    column = "[:, 0]" if "V" in signature.argument_names else ""
    return ", ".join(
        f"{name}={expressions.get(name, name).format(column=column)}"
        for name in signature.argument_names
    )


def define_function(source: str, namespace: dict[str, Any]) -> Any:
    """Execute `source` in `namespace`, and return the function `call` that it defines."""
    exec(compile(source, "<tdtui>", "exec"), namespace)
    return namespace["call"]


def build_adapters(
    signature: RuleSignature,
    call_update: Callable[..., None],
    call_policy: Callable[[Agent, int], None] | None,
) -> RuleAdapters:
    """Wrap `call_update`, which has `signature`, and `call_policy` for the loop.

    `call_policy` writes the action probabilities to the workspace's `pi`. None selects ε-greedy.
    """
    learns_q = "V" not in signature.argument_names
    uses_pi = "pi" in signature.argument_names
    uses_z = "z" in signature.argument_names
    fill_probabilities = call_policy or fill_epsilon_greedy

    def fill_pi(agent: Agent, S: int) -> None:
        """Write π(·|`S`) to `agent.workspace.pi`. A fixed policy overrides the user's."""
        if agent.params.has_fixed_policy:
            fill_epsilon_greedy(agent, S)
        else:
            fill_probabilities(agent, S)

    def choose_action(agent: Agent, S: int) -> int:
        if agent.params.has_fixed_policy:
            return policy.choose_epsilon_greedy(agent, S)
        fill_probabilities(agent, S)
        return sample_from_pi(agent, S)

    def apply_update(agent: Agent, step: Experience) -> None:
        """Prepare the traces, terminal row and `pi` for `step`, and call the user's update."""
        S, A, R, S2, A2, done, _ = step
        workspace, column = agent.workspace, A if learns_q else ANY
        if uses_z and agent.status.episode_step_count == 1:
            clear_rows(workspace.z, 0, len(workspace.z))
        if done:
            S2 = prepare_terminal_row(agent, S2)
        elif uses_pi:
            fill_pi(agent, S2)
        old, alpha = agent.values[S, column], get_step_size(agent, S, column)
        begin_rule_call(agent)
        call_update(agent, S, A, R, S2, max(A2, 0), done, alpha)
        end_rule_call(agent, S, column, old, alpha)

    return RuleAdapters(
        apply_update, choose_action if call_policy else policy.choose_epsilon_greedy, fill_pi
    )
