"""Giving each learner its own instance of a rule's globals, closures and helper modules."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from types import FunctionType

lazy from tdtui.learning.user_rules.cloning import clone_functions
lazy from tdtui.learning.user_rules.static_analysis import StaticAnalysis

type RuleInstance = StaticAnalysis  # an alias keeps the import lazy
type FunctionFactory = Callable[[], list[FunctionType]]  # returns functions in their initial state

active_scope: ContextVar[RuleScope] = ContextVar("active_scope")


@dataclass(slots=True)
class RuleScope:
    """A learner's reference to an instance, which is created at the first interpreted call.

    Copies of a scope share the instance. If one copy modifies it, the others, which still expect
    the initial state, create a new one.
    """

    instance: RuleInstance | None = None  # its roots are the update and the policy
    is_modified: bool = False

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make the rule's calls in this context use this scope's instance."""
        if self.instance and self.instance.nondeterminism_reason and not self.is_modified:
            self.instance = None
        token = active_scope.set(self)
        try:
            yield
        finally:
            active_scope.reset(token)

    def get_function(self, index: int, factory: FunctionFactory) -> FunctionType:
        """Return the update (`index` 0) or the policy (1), from `factory` on first use."""
        if self.instance is None:
            self.instance = StaticAnalysis(factory())
        return self.instance.root_functions[index]

    def detect_state_mutation(self) -> None:
        """Record whether the calls so far have modified the instance."""
        if self.instance:
            self.instance.detect_state_mutation()
            self.is_modified = bool(self.instance.nondeterminism_reason)

    def reset_state(self) -> None:
        """Return to the initial state. An instance that is provably unmodified is reused."""
        if self.is_modified or (self.instance and self.instance.is_incomplete):
            self.instance, self.is_modified = None, False

    def fork_policy(self) -> RuleScope | None:
        """Return a scope in which a call of the policy cannot affect this one, if possible."""
        if not (self.instance and self.is_modified):
            return copy(self)
        analysis = StaticAnalysis(self.instance.root_functions[1:])
        if analysis.is_stateless:
            return copy(self)
        if analysis.has_definitions or analysis.is_incomplete:
            return None
        return RuleScope(StaticAnalysis(clone_functions(analysis) * 2), is_modified=True)
