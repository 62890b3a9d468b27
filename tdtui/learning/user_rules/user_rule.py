"""One version of a user's rule: its functions, their signatures and their analysis."""

import ast
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

import numpy as np

from tdtui.algorithms import Algorithm, RuleParameter
from tdtui.errors import InputError
from tdtui.learning.kernel.agent import Agent
from tdtui.learning.kernel.workspace import fill_epsilon_greedy
from tdtui.learning.user_rules import adapter, arithmetic, ragged, watchdog
from tdtui.learning.user_rules.errors import RuleSource, UserRuleError, format_variables
from tdtui.learning.user_rules.instances import FunctionFactory, active_scope
lazy from tdtui.learning.user_rules.ast_transform import OPERATION_NAMES, OPERATION_PREFIX
lazy from tdtui.learning.user_rules.cloning import clone_functions
lazy from tdtui.learning.user_rules.serialization import SerializedRule
lazy from tdtui.learning.user_rules.signature import (
    POLICY_ARGUMENT_NAMES,
    UPDATE_ARGUMENT_NAMES,
    list_ast_nodes,
    parse_signature,
)
lazy from tdtui.learning.user_rules.static_analysis import StaticAnalysis
lazy from tdtui.learning.user_rules.translation.guards import (
    find_action_index,
    gather_entries,
    get_columns,
)
lazy from tdtui.learning.user_rules.translation.program import Translation, translate_rule

WarningTopic = Literal["idle", "unrepeatable", "default", "slow"]  # the most important first


class UserRule:
    """The `rule` of a user-defined `Algorithm`. Call it only within `supervise_rule`."""

    def __init__(
        self,
        functions: list[FunctionType],
        source: RuleSource,
        path: Path | None = None,
        factory: FunctionFactory | None = None,
    ) -> None:
        """Analyze `functions`: the update and, optionally, the policy.

        `factory` executes their file again. Without it, new instances are clones.
        """
        self.source, self.path, self.name = source, path, functions[0].__name__
        available_names = UPDATE_ARGUMENT_NAMES, POLICY_ARGUMENT_NAMES
        self.signatures = [
            parse_signature(f, available_names[i], source) for i, f in enumerate(functions)
        ]
        self.argument_names = {
            name for signature in self.signatures for name in signature.argument_names
        }
        code = functions[0].__code__
        self.first_line = code.co_firstlineno
        self.last_line = max(end or 0 for _, end, *_ in code.co_positions())

        self.analysis = analysis = StaticAnalysis(functions)
        self._calls_print = analysis.calls_print
        is_self_contained = not (analysis.external_dependency or analysis.nondeterminism_reason)
        self.serialized = SerializedRule(analysis, source) if is_self_contained else None
        self._originals, self._factory = functions, factory
        self._is_stateless = analysis.is_stateless
        is_translatable = is_self_contained and not analysis.calls_print
        # The second is for an MDP whose states have different actions.
        self.translation, self.ragged_translation = (
            translate_rule(functions, self.signatures, source, is_ragged)
            if is_translatable
            else Translation()
            for is_ragged in (False, True)
        )
        self.foreign_action_error: UserRuleError | None = None  # raised in such an MDP
        if node := ragged.find_foreign_action(list_ast_nodes(functions[0], source)):
            self.foreign_action_error = source.make_error(
                f"{ast.unparse(node)} is undefined, because {ragged.CAUSE}. "
                "A is an index into Q[S], and A2 into Q[S2].",
                node.lineno,
            )

        # Updated at run time.
        self.warnings: dict[WarningTopic, str] = {}  # already shown to the user
        # Steps on which the compiled and interpreted rules agreed, by configuration.
        self.verified_step_counts: dict[object, int] = {}
        self.needs_no_op_check = True  # until it changes a value or a warning is shown

    def __call__(self, agent: Agent, step: Any) -> None:
        self.adapters.rule(agent, step)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the serialized functions, so that no other process runs the user's file."""
        excluded = ("functions", "adapters")
        state = {name: value for name, value in vars(self).items() if name not in excluded}
        return state | {
            "analysis": StaticAnalysis([]),
            "_originals": [],
            "_factory": None,
            "verified_step_counts": {},
        }

    @property
    def rule_parameters(self) -> tuple[RuleParameter, ...]:
        """The extra numeric parameters of its functions.

        The update's default overrides the policy's.
        """
        parameters = {
            parameter.name: parameter
            for signature in reversed(self.signatures)
            for parameter in signature.rule_parameters
        }
        return tuple(parameters.values())

    @property
    def nondeterminism_reason(self) -> str:
        """Why its steps cannot be replayed, or an empty string if no reason is known yet."""
        return self.analysis.nondeterminism_reason

    @property
    def uncompilable_reason(self) -> str:
        """Why it cannot be compiled, if static analysis shows that."""
        if self._calls_print:
            return "it prints"
        return self.nondeterminism_reason or self.analysis.external_dependency

    def find_uncompilable_reason(self, is_ragged: bool) -> str:
        """Return why it cannot be compiled, for ragged tables if `is_ragged`, or else ""."""
        translation = self.ragged_translation if is_ragged else self.translation
        return self.uncompilable_reason or translation.uncompilable_reason

    @property
    def is_portable(self) -> bool:
        """Whether it behaves identically in another process."""
        return not self.uncompilable_reason

    @cached_property
    def compiled_name(self) -> str:
        """An identifier that is equal for rules with the same translation and call arguments."""
        return f"rule_{self.translation.compute_digest(self.format_argument_lists())}"

    @cached_property
    def functions(self) -> list[Any]:
        """The interpreted functions of a stateless rule. Otherwise each learner has an instance."""
        return _build_functions(self.serialized) if self.serialized else self._originals

    def _create_functions(self) -> list[FunctionType]:
        """Return a new instance of `functions`, in the state that they had when loaded."""
        if self.serialized:
            return _build_functions(deepcopy(self.serialized))
        return self._factory() if self._factory else clone_functions(self.analysis)

    def detect_state_mutation(self) -> None:
        """Record whether the active instance was modified. Raise InputError if the modified
        state is shared with other instances."""
        scope = active_scope.get(None)
        if scope is None or scope.instance is None:
            return
        scope.detect_state_mutation()
        instance = scope.instance
        if instance.state_name and not (self.serialized or self._factory):
            shared_name = self.analysis.find_modified()
            if shared_name or instance.has_definitions or instance.is_incomplete:
                raise InputError(
                    f"{self.name} keeps state in {shared_name or instance.state_name}, which "
                    "cannot be reset between runs. Keep it in M or z, or move the rule to a "
                    "file and pass the file's name as algo."
                )
        self.analysis.nondeterminism_reason = (
            self.analysis.nondeterminism_reason or instance.nondeterminism_reason
        )

    def format_argument_lists(self, is_ragged: bool = False) -> list[str]:
        """Return the source of the arguments that each function is called with."""
        parameter_names = [parameter.name for parameter in self.rule_parameters]
        return [
            adapter.format_call_arguments(signature, parameter_names, i == 1, is_ragged)
            for i, signature in enumerate(self.signatures)
        ]

    @cached_property
    def adapters(self) -> adapter.RuleAdapters:
        """The interpreted functions, wrapped in the signatures that the loop calls."""
        parameter_lists = adapter.UPDATE_ARGUMENTS, "agent, S"
        namespace: dict[str, Any] = {"table": _to_array, "read_only": _to_read_only_array}
        namespace |= {"get_scope": active_scope.get, "factory": self._create_functions}
        namespace |= {"ragged": self._make_ragged_table, "gather_entries": gather_entries}
        namespace |= {"find_action_index": find_action_index}
        calls = []
        argument_lists = zip(*map(self.format_argument_lists, (False, True)), strict=True)
        for index, (arguments, ragged_arguments) in enumerate(argument_lists):
            callee = "user_function"
            if not self._is_stateless:
                callee = f"get_scope().get_function({index}, factory)"
            source = (
                f"def call({parameter_lists[index]}):\n"
                f"    if agent.params.has_missing_actions: return {callee}({ragged_arguments})\n"
                f"    return {callee}({arguments})"
            )
            calls.append(
                adapter.define_function(
                    source, namespace | {"user_function": self.functions[index]}
                )
            )
        call_policy = self._wrap_policy(calls[1]) if len(calls) > 1 else None
        return adapter.build_adapters(self.signatures[0], _catch_errors(calls[0]), call_policy)

    def _make_ragged_table(self, array: Any, actions: Any) -> ragged.RaggedTable:
        if self.foreign_action_error:
            raise self.foreign_action_error
        return ragged.RaggedTable(array, actions)

    def _wrap_policy(self, call: Callable[[Agent, int], Any]) -> Callable[[Agent, int], None]:
        """Wrap `call`, the user's policy, to validate its result and store it in `pi`."""
        code = self.functions[1].__code__
        last_line = max(line or 0 for line, *_ in code.co_positions())

        def store_probabilities(agent: Agent, S: int) -> None:
            probabilities, pi = ragged.to_array(call(agent, S)), _to_array(agent.workspace.pi)
            columns, action_count = slice(None), len(pi)
            if agent.params.has_missing_actions:
                columns = get_columns(_to_array(agent.workspace.actions), S)
                action_count = pi[columns].size
            if message := _describe_invalid_probabilities(probabilities, action_count):
                if action_count < len(pi):
                    message += f" Here {ragged.CAUSE}, and S has len(Q[S]) of them."
                row = _to_array(agent.policy)[S, columns]
                values = {"S": S, "Q[S]": row, "it returned": probabilities}
                raise self.source.make_error(message, last_line, format_variables(values))
            if action_count < len(pi):
                probabilities = np.bincount(np.arange(len(pi))[columns], probabilities, len(pi))
            pi[:] = probabilities

        call_guarded = _catch_errors(store_probabilities)

        def call_policy(agent: Agent, S: int) -> None:
            call_guarded(agent, S)
            if agent.status.has_diverged:  # the step is still taken, so that it can be shown
                fill_epsilon_greedy(agent, S)

        return call_policy


def _build_functions(serialized: SerializedRule) -> list[Any]:
    """Build the functions of `serialized`, with replacements for NumPy operations and `print`."""
    operations = {OPERATION_PREFIX + name: getattr(arithmetic, name) for name in OPERATION_NAMES}
    return serialized.build_functions(operations | {"print": watchdog.print_from_rule})


def get_user_rule(algorithm: Algorithm) -> UserRule | None:
    """Return the loaded rule of `algorithm`, or None if it is built in or a placeholder."""
    return algorithm.rule if isinstance(algorithm.rule, UserRule) else None


def describe_nondeterminism(algorithms: Iterable[Algorithm]) -> str:
    """Describe the first of `algorithms` that is known to be nondeterministic, if any."""
    for algorithm in algorithms:
        if (rule := get_user_rule(algorithm)) and rule.nondeterminism_reason:
            return f"the rule {algorithm.title} cannot be rewound: {rule.nondeterminism_reason}."
    return ""


def _catch_errors(call: Callable[..., object]) -> Callable[..., None]:
    """Wrap `call` so that an error is recorded and stops the loop after this step."""

    def call_guarded(agent: Agent, *arguments: object) -> None:
        execution = watchdog.get_current_execution()
        if execution.error is not None:
            return
        try:
            execution.call_token = arguments
            call(agent, *arguments)
            execution.call_token = None
        except (Exception, SystemExit) as error:
            execution.call_token, execution.error, agent.status.has_diverged = None, error, True

    return call_guarded


def _to_array(view: Any) -> Any:
    """Return the array behind `view`, a memoryview from `engine.to_memoryviews`."""
    return view.obj


def _to_read_only_array(view: Any) -> Any:
    return np.asarray(view.toreadonly())


def _describe_invalid_probabilities(probabilities: Any, action_count: int) -> str:
    """Return an error message unless `probabilities` is a distribution over the actions."""
    if not isinstance(probabilities, np.ndarray | list | tuple) or np.shape(probabilities) != (
        action_count,
    ):
        return f"policy must return {action_count} probabilities, one for each action."
    numbers = [float(probability) for probability in probabilities]
    if not all(number >= 0 for number in numbers):
        return "policy returned a probability that is negative, or not a number (NaN)."
    if not abs(sum(numbers) - 1) <= adapter.PROBABILITY_SUM_TOLERANCE:
        return f"policy returned probabilities that sum to {sum(numbers):.7g}, not to 1."
    return ""
