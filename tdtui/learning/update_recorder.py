"""Recording of a rule's TD errors and writes, from which a step record's updates are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import isclose
from operator import attrgetter
from typing import Any

from tdtui.algorithms import Algorithm
from tdtui.learning.kernel.agent import Agent
from tdtui.learning.step_record import (
    MAX_RECORDED_ITEMS,
    Step,
    Term,
    Update,
    ValueChange,
    ValueRead,
)
from tdtui.learning.traced_values import (
    ObservedTable,
    Summand,
    TracedColumn,
    TracedDiscount,
    TracedFloat,
    TracedTable,
    get_summands,
)
from tdtui.worlds.mdp import MDP
lazy from tdtui.worlds.formats.policy_notation import ARROW_BY_MOVE

_BONUS_SYMBOL = "κ"
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass
class _RecordedTDError:
    table: str
    state: int
    column: int
    target: float
    old: float
    delta: float
    changes: list[tuple[ValueChange, float]] = field(default_factory=list)  # each with its α


class UpdateRecorder:
    """Creates proxy agents for a rule to run on, and records what the rule does to them.

    The proxies are not stored: they refer to the recorder, and the cycle would retain the tables.
    """

    def __init__(self, agent: Agent, algorithm: Algorithm, world: MDP) -> None:
        self._algorithm, self._world, self._gamma = algorithm, world, agent.params.gamma
        self._td_errors: list[_RecordedTDError] = []
        self._delta: float | None = None
        self.update_count = 0
        self.writes: list[ValueChange] = []
        self.agent = agent

    def make_observed_agent(self) -> Agent:
        """Return a proxy agent whose writes are recorded."""
        values: Any = ObservedTable(self.agent.values, self._record_write)
        return self.agent._replace(values=values)

    def make_traced_agent(self) -> Any:
        """Return a proxy agent whose writes, TD errors and target terms are recorded."""
        agent: Any = self.agent
        values = TracedTable(self._algorithm.value_kind, agent.values, self._record_write)
        replacements: dict[str, Any] = {"values": values, "recorder": self}
        kappa = agent.params.kappa
        replacements["params"] = agent.params._replace(
            gamma=TracedDiscount.from_power(self._gamma, 1),
            kappa=TracedFloat.from_summands(kappa, (Summand(kappa, _BONUS_SYMBOL),)),
        )
        if agent.double_q_tables is not None:
            Q1, Q2 = agent.double_q_tables.Q1, agent.double_q_tables.Q2
            replacements["double_q_tables"] = agent.double_q_tables._replace(
                Q1=TracedTable("Q₁", Q1), Q2=TracedTable("Q₂", Q2)
            )
        if agent.window is not None:
            status = agent.status
            replacements["window"] = agent.window._replace(
                partial_returns=TracedColumn(
                    agent.window.partial_returns, self._trace_partial_return
                ),
                discount=TracedColumn(
                    agent.window.discount,
                    lambda row, value: TracedDiscount.from_power(value, status.window_length - row),
                ),
            )
        return agent._replace(**replacements)

    def _trace_partial_return(self, first: int, total: float) -> float:
        """Return `total` with the window's rewards from row `first` as its summands.

        Rewards beyond MAX_RECORDED_ITEMS are merged into one summand.
        """
        if self.update_count >= MAX_RECORDED_ITEMS:
            return total
        window, end = self.agent.window, self.agent.status.window_length
        rows = range(first, min(end, first + MAX_RECORDED_ITEMS))
        summands = [Summand(window.R[i], "", window.S[i], window.A[i], i - first) for i in rows]
        if rows.stop < end:
            rest = 0.0
            for i in reversed(range(rows.stop, end)):
                rest = window.R[i] + self._gamma * rest
            summands.append(Summand(rest, power=MAX_RECORDED_ITEMS))
        return TracedFloat.from_summands(total, tuple(summands))

    def record_td_error(
        self, table: TracedTable, S: int, A: int, target: float, delta: float
    ) -> None:
        """Count the TD error `delta` of `table[S, A]`. Store the first MAX_RECORDED_ITEMS."""
        self.update_count += 1
        self._delta = delta
        if self.update_count <= MAX_RECORDED_ITEMS:
            self._td_errors.append(
                _RecordedTDError(table.name, S, A, target, table.array[S, A], delta)
            )

    def record_value_change(
        self, table: TracedTable, S: int, A: int, old: float, alpha: float, z: float
    ) -> None:
        """Record that the latest TD error changed `table[S, A]` from `old`, with the trace `z`."""
        change = ValueChange(S, self._to_action(A), float(old), table.array[S, A], z, self._delta)
        if table.array is self.agent.values:
            self.writes[-1] = change
        if 0 < self.update_count <= MAX_RECORDED_ITEMS:
            self._td_errors[-1].changes.append((change, alpha))

    def _record_write(self, S: int, A: int, old: float, new: float) -> None:
        self.writes.append(ValueChange(S, self._to_action(A), old, new, delta=self._delta))

    def override_writes(self, recorded_writes: Mapping[tuple[int, int], float]) -> None:
        """Undo the rule's writes, and apply `recorded_writes`, keyed by (state, column)."""
        values = self.agent.values
        rule_writes = {(write.state, write.column): write for write in self.writes}
        for write in reversed(self.writes):
            values[write.state, write.column] = write.old
        self.writes = []
        for (S, A), new in recorded_writes.items():
            template = rule_writes.get((S, A), ValueChange(S, self._to_action(A), 0.0, 0.0))
            self.writes.append(replace(template, old=values[S, A], new=new))
            values[S, A] = new

    def build_updates(self, step: Step, is_overridden: bool = False) -> tuple[Update, ...]:
        """Return one Update per recorded TD error of `step`.

        If `is_overridden`, `override_writes` was called, and an update whose result differs from
        the table gets a `recorded_value`.
        """
        updates = [self._build_update(error, step, i) for i, error in enumerate(self._td_errors)]
        if is_overridden and self.update_count <= MAX_RECORDED_ITEMS:
            # Only a pair's last update is comparable with its recorded value.
            last = {(update.state, update.action or 0): i for i, update in enumerate(updates)}
            for pair, i in last.items():
                recorded_value = float(self.agent.values[pair])
                if not isclose(recorded_value, updates[i].new, rel_tol=1e-5, abs_tol=1e-9):
                    updates[i] = replace(updates[i], recorded_value=recorded_value)
        return tuple(updates)

    def _build_update(self, error: _RecordedTDError, step: Step, index: int) -> Update:
        """Build the Update for `error`, the TD error number `index` (from 0) of `step`.

        Its primary change is that of the pair in `error`; eligibility traces cause the others.
        """
        pair = error.state, error.column
        unchanged = (
            ValueChange(error.state, self._to_action(error.column), error.old, error.old),
            0.0,
        )
        primary, alpha = next(
            (entry for entry in error.changes if (entry[0].state, entry[0].column) == pair),
            unchanged,
        )
        is_current_pair = error.state == step.S and primary.action in (None, step.A)
        # Dyna first learns from the real step. Prioritized sweeping only plans.
        is_planning = self.agent.model is not None and (index > 0 or self.agent.queue is not None)
        terms = self._build_terms(error)
        needs_name = not is_current_pair or is_planning or len(terms) > 2
        return Update(
            table=error.table,
            state=error.state,
            action=primary.action,
            terms=terms,
            target=float(error.target),
            old=error.old,
            delta=error.delta,
            alpha=alpha,
            new=primary.new,
            weight=primary.weight if self.agent.traces is not None else None,
            other_changes=tuple(
                change for change, _ in reversed(error.changes) if change is not primary
            ),
            name=format_value_name(self._world, error.table, error.state, primary.action)
            if needs_name
            else "",
            is_planning=is_planning,
        )

    def _build_terms(self, error: _RecordedTDError) -> tuple[Term, ...]:
        """Split the target of `error` into rewards, any bonus, and one estimate per power of γ."""
        bonuses = [item for item in get_summands(error.target) if item.table == _BONUS_SYMBOL]
        summands = [item for item in get_summands(error.target) if item not in bonuses]
        # A discounted untraced 0 is the value of a terminal state.
        estimates = [
            summand
            for summand in summands
            if summand.table or (summand.power and summand.state is None and not summand.value)
        ]
        rewards = [summand for summand in summands if summand not in estimates] or [Summand(0.0)]
        terms = [
            self._build_reward_term(summand, error, is_numbered=len(rewards) > 1)
            for summand in rewards
        ]
        terms += [Term("bonus", "√τ", item.weight, _BONUS_SYMBOL, item.value) for item in bonuses]
        by_power = attrgetter("power")
        for power, group in groupby(sorted(estimates, key=by_power), by_power):
            terms.append(self._build_estimate_term(list(group), power, error.table))
        return tuple(terms)

    def _build_reward_term(
        self, summand: Summand, error: _RecordedTDError, is_numbered: bool
    ) -> Term:
        """Return the term for the reward `summand`, named R₁, R₂, … if `is_numbered`, or else R."""
        symbol = f"R{str(summand.power + 1).translate(_SUBSCRIPTS)}" if is_numbered else "R"
        value = summand.weight * summand.value
        if summand.state is None and summand.power:
            return Term("reward", "the rest", value, *self._describe_discount(summand.power))
        S, A = (
            (error.state, error.column)
            if summand.state is None
            else (summand.state, summand.column)
        )
        source = ValueRead(S, self._to_action(A), summand.value)
        return Term("reward", symbol, value, *self._describe_discount(summand.power), (source,))

    def _build_estimate_term(
        self, summands: Sequence[Summand], power: int, updated_table: str
    ) -> Term:
        """Merge the value estimates `summands`, all discounted by γ to `power`, into one term."""
        weights: dict[tuple[int, int, float], float] = {}
        for summand in summands:
            if summand.state is not None:
                key = summand.state, summand.column, summand.value
                weights[key] = weights.get(key, 0.0) + summand.weight
        reads = tuple(
            ValueRead(S, self._to_action(A), value, weight)
            for (S, A, value), weight in weights.items()
            if weight
        )
        symbol = "0"
        if reads:
            symbol = self._algorithm.next_value_formula.format(
                read=summands[0].table, updated=updated_table
            )
            if power > 1:  # an n-step return bootstraps from Sₙ, not from the next state
                symbol = symbol.replace("′", str(power).translate(_SUBSCRIPTS))
        value = sum(read.weight * read.value for read in reads)
        return Term("estimate", symbol, value, *self._describe_discount(power), reads)

    def _describe_discount(self, power: int) -> tuple[str, float]:
        """Return the symbol and the value of γ to `power`."""
        symbol = {0: "", 1: "γ"}.get(power, f"γ{str(power).translate(_SUPERSCRIPTS)}")
        return symbol, self._gamma**power

    def _to_action(self, column: int) -> int | None:
        """Return the action for a table's `column`, or None if the table is V."""
        return column if self._algorithm.value_kind == "Q" else None


def format_value_name(world: MDP, table: str, state: int, action: int | None) -> str:
    """Format a table entry's name, such as Q((2,3),↑) or V(2,3)."""
    state_name = world.format_state(state)
    if action is None:
        return f"{table}({state_name.strip('()')})"
    action_name = world.format_action(state, action)
    return f"{table}({state_name},{ARROW_BY_MOVE.get(action_name, action_name)})"


def merge_writes(writes: Sequence[ValueChange]) -> tuple[ValueChange, ...]:
    """Merge `writes` into one change per entry, from its first old value to its last new one."""
    net: dict[tuple[int, int], ValueChange] = {}
    for write in writes:
        first = net.get(pair := (write.state, write.column))
        net[pair] = write if first is None else replace(write, old=first.old)
    return tuple(net.values())
