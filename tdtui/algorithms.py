"""The algorithm registry. The built-in update functions are in learning/rules.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

type Phase = Literal["choose", "move", "choose next", "target", "error", "update", "plan"]
# The last four are for user rules: all have a workspace, and some request z, M or prob.
MemoryKind = Literal[
    "window", "traces", "two tables", "model", "timestamps", "queue", "workspace", "z", "M", "prob"
]


class RuleParameter(NamedTuple):
    """A keyword argument of a user's rule."""

    name: str
    default: float
    is_integer: bool


class RuleId(NamedTuple):
    """The identifier that all versions of a user's rule share."""

    source: str  # the shortest unique suffix of its file's path, or a passed function's name
    function_name: str = ""  # NAME in FILE.py:NAME; empty for the default function

    @classmethod
    def parse(cls, text: str) -> RuleId:
        """Parse `text` of the form SOURCE or SOURCE:NAME, as `str` returns it."""
        source, separator, function_name = text.rpartition(":")
        has_suffix = separator and function_name.isidentifier()
        return cls(source, function_name) if has_suffix else cls(text)

    def __str__(self) -> str:
        return f"{self.source}:{self.function_name}" if self.function_name else self.source


@dataclass(frozen=True)
class Algorithm:
    """The metadata of one built-in algorithm or user rule."""

    name: str  # its registry key, which for a user rule is RULE_ID@DIGEST
    title: str  # for display
    description: str
    # The bootstrap term of the TD target. {read} and {updated} are placeholders for table names.
    next_value_formula: str
    is_on_policy: bool  # learns the values of the policy it follows, not the optimal ones
    needs_next_action: bool = False  # draws A′ before the update, and then takes it
    value_kind: Literal["Q", "V"] = "Q"
    setting_keys: tuple[str, ...] = ()  # the algorithm-specific settings that it uses
    memory_kinds: tuple[MemoryKind, ...] = ()  # its state besides the value table
    # Lines that replace the default pseudocode of a phase.
    pseudocode_overrides: tuple[tuple[Phase, str], ...] = ()

    # Set only for algorithms registered at run time, such as user rules.
    rule: Callable[..., None] | None = None
    rule_id: RuleId | None = None
    rule_parameters: tuple[RuleParameter, ...] = ()
    has_policy: bool = False  # the rule defines a policy that replaces ε-greedy

    @property
    def is_user_defined(self) -> bool:
        """Whether it is a user's rule, either loaded or a saved run's placeholder."""
        return self.rule_id is not None

    @property
    def unversioned_name(self) -> str:
        """Its name without the digest, as the user writes it after --algo."""
        return str(self.rule_id) if self.is_user_defined else self.name

    @property
    def digest(self) -> str:
        """The digest that identifies this version of a user's rule. Empty if it has none."""
        return self.name.rpartition("@")[2] if "@" in self.name else ""

    def is_version_of(self, other: Algorithm) -> bool:
        """Return whether `other` is this algorithm or any version of the same user rule."""
        return self.rule_id == other.rule_id if self.is_user_defined else self.name == other.name

    @property
    def pseudocode(self) -> dict[Phase, str]:
        """One line of pseudocode for each phase of a step, in execution order."""
        value = "Q(S,A)" if self.value_kind == "Q" else "V(S)"
        code: dict[Phase, str] = {
            "choose": "choose A from S, by the policy",
            "move": "take A, observe R and S′",
        }
        if self.needs_next_action:
            code["choose"] = "A ← the last A′ (at a start, choose it)"
            code["choose next"] = "choose A′ from S′, by the policy"
        if self.is_user_defined:  # a user rule supplies the remaining lines
            return code | dict(self.pseudocode_overrides)
        code["target"] = f"target ← R + γ·{self.next_value_formula}"
        code["error"] = f"δ ← target − {value}"
        code["update"] = f"{value} ← {value} + α·δ"
        return code | dict(self.pseudocode_overrides)


_BUILT_IN_ALGORITHMS = (
    Algorithm(
        "sarsa",
        "SARSA",
        "Learns from the action it takes next, even an exploratory one",
        next_value_formula="Q(S′,A′)",
        is_on_policy=True,
        needs_next_action=True,
    ),
    Algorithm(
        "q-learning",
        "Q-learning",
        "Learns from the greedy next action, whichever one it takes",
        next_value_formula="max Q(S′,·)",
        is_on_policy=False,
    ),
    Algorithm(
        "expected-sarsa",
        "Expected SARSA",
        "Learns from all next actions, each weighted by its probability",
        next_value_formula="Σπ·Q(S′,·)",
        is_on_policy=True,
    ),
    Algorithm(
        "n-step-sarsa",
        "n-step SARSA",
        "Learns from n rewards and the estimate after them",
        next_value_formula="Q(S′,A′)",
        is_on_policy=True,
        needs_next_action=True,
        setting_keys=("n",),
        memory_kinds=("window",),
        pseudocode_overrides=(
            ("target", "G ← R₁ + γ·R₂ + … + γⁿ·Q(Sₙ,Aₙ)"),
            ("error", "δ ← G − Q(oldest pair in the window)"),
            ("update", "Q(oldest) += α·δ; at the end, flush all"),
        ),
    ),
    Algorithm(
        "sarsa-lambda",
        "SARSA(λ)",
        "Shares each TD error among recent steps, by their eligibility traces",
        next_value_formula="Q(S′,A′)",
        is_on_policy=True,
        needs_next_action=True,
        setting_keys=("lambda", "trace"),
        memory_kinds=("traces",),
        pseudocode_overrides=(("update", "z ← γλ·z; mark z(S,A); Q ← Q + α·δ·z"),),
    ),
    Algorithm(
        "double-q",
        "Double Q",
        "One table selects the greedy next action and the other evaluates it",
        next_value_formula="{read}(S′,argmax {updated})",
        is_on_policy=False,
        memory_kinds=("two tables",),
        pseudocode_overrides=(
            ("target", "toss x, y; target ← R + γ·Qy(S′,argmax Qx)"),
            ("error", "δ ← target − Qx(S,A)"),
            ("update", "Qx(S,A) ← Qx(S,A) + α·δ"),
        ),
    ),
    Algorithm(
        "dyna-q",
        "Dyna-Q",
        "Q-learning that also plans, with steps from a learned model",
        next_value_formula="max Q(S′,·)",
        is_on_policy=False,
        setting_keys=("planning",),
        memory_kinds=("model",),
        pseudocode_overrides=(("plan", "remember the step; replay random ones"),),
    ),
    Algorithm(
        "dyna-q-plus",
        "Dyna-Q+",
        "Dyna-Q that plans with a bonus for actions it has not taken for long",
        next_value_formula="max Q(S′,·)",
        is_on_policy=False,
        setting_keys=("planning", "kappa"),
        memory_kinds=("model", "timestamps"),
        pseudocode_overrides=(("plan", "replay random steps, with R + κ·√τ"),),
    ),
    Algorithm(
        "prioritized-sweeping",
        "Prioritized sweeping",
        "Plans backward from each change, the largest TD error first",
        next_value_formula="max Q(S′,·)",
        is_on_policy=False,
        setting_keys=("planning", "theta"),
        memory_kinds=("model", "queue"),
        pseudocode_overrides=(
            ("move", "take A; remember it; queue it if |δ| > θ"),
            ("target", "pop S,A; target ← R + γ·max Q(S′,·)"),
            ("plan", "queue the pairs that lead to S; repeat"),
        ),
    ),
    Algorithm(
        "q-lambda",
        "Q(λ)",
        "Watkins's: Q-learning with traces, which are cut when it explores",
        next_value_formula="max Q(S′,·)",
        is_on_policy=False,
        needs_next_action=True,
        setting_keys=("lambda", "trace"),
        memory_kinds=("traces",),
        pseudocode_overrides=(("update", "Q ← Q + α·δ·z; z ← 0 unless A′ is greedy"),),
    ),
    Algorithm(
        "td",
        "TD(0)",
        "Learns a policy's state values V, each from the next state's",
        next_value_formula="V(S′)",
        is_on_policy=True,
        value_kind="V",
    ),
    Algorithm(
        "n-step-td",
        "n-step TD",
        "Learns V from n rewards and the estimate of the state after them",
        next_value_formula="V(S′)",
        is_on_policy=True,
        value_kind="V",
        setting_keys=("n",),
        memory_kinds=("window",),
        pseudocode_overrides=(
            ("target", "G ← R₁ + γ·R₂ + … + γⁿ·V(Sₙ)"),
            ("error", "δ ← G − V(oldest state in the window)"),
            ("update", "V(oldest) += α·δ; at the end, flush all"),
        ),
    ),
    Algorithm(
        "td-lambda",
        "TD(λ)",
        "Learns V, sharing each TD error among recent states by their traces",
        next_value_formula="V(S′)",
        is_on_policy=True,
        value_kind="V",
        setting_keys=("lambda", "trace"),
        memory_kinds=("traces",),
        pseudocode_overrides=(("update", "z ← γλ·z; mark z(S); V ← V + α·δ·z"),),
    ),
    Algorithm(
        "monte-carlo",
        "Monte Carlo",
        "Learns V from whole returns, once each episode is over",
        next_value_formula="V(S′)",
        is_on_policy=True,
        value_kind="V",
        memory_kinds=("window",),
        pseudocode_overrides=(
            ("target", "at the end, G ← R₁ + γ·R₂ + … for each visit"),
            ("error", "δ ← G − V(the visited state)"),
            ("update", "V(the visited state) += α·δ"),
        ),
    ),
)
# The selectable algorithms by name: the built-in ones, and the latest version of each user rule.
ALGORITHMS = {algorithm.name: algorithm for algorithm in _BUILT_IN_ALGORITHMS}
# Every registered version by name. An edited rule gets a new name, so older runs keep their code.
VERSIONS = dict(ALGORITHMS)


def register_algorithm(algorithm: Algorithm, is_selectable: bool = True) -> None:
    """Add `algorithm` to `VERSIONS`.

    If `is_selectable`, it also replaces the other versions of its rule in `ALGORITHMS`.
    """
    if any(algorithm.name == registered.name for registered in _BUILT_IN_ALGORITHMS):
        raise ValueError(f"{algorithm.name} is a built-in algorithm")
    VERSIONS[algorithm.name] = algorithm
    if is_selectable:
        ALGORITHMS[algorithm.name] = algorithm
        for registered in list(ALGORITHMS.values()):
            if registered is not algorithm and registered.is_version_of(algorithm):
                del ALGORITHMS[registered.name]


def get_latest_version(algorithm: Algorithm) -> Algorithm:
    """Return the selectable version of `algorithm`, or else `algorithm`."""
    return next(filter(algorithm.is_version_of, ALGORITHMS.values()), algorithm)
