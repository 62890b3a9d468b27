"""The setting definitions shared by the command line, the UI, world files and the docs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from tdtui.algorithms import ALGORITHMS, VERSIONS, Algorithm, RuleParameter
from tdtui.errors import make_unknown_name_error
from tdtui.settings.setting import (
    NO_OVERRIDE,
    AlgorithmSetting,
    PolicySetting,
    ProbabilitySetting,
    Setting,
    SettingValue,
)

MAX_EPISODES = 10_000_000
MAX_VALUE = 1_000_000
# These settings override a grid's own rules, unless their value is NO_OVERRIDE.
WORLD_OVERRIDE_KEYS = ("slip", "step-reward")
_POLICY_NAMES = ("own", "random", "optimal")
_TENTHS = tuple(tenth / 10 for tenth in range(1, 10))
_DECAY_FACTORS = (0.9, 0.99, 0.999)
_SETTINGS = (
    AlgorithmSetting("algo", "algorithm", "The update rule", ()),
    Setting(
        "alpha",
        "α",
        "Step size: how far each update moves an estimate toward its target",
        (0.01, 0.02, 0.05, *_TENTHS, 1.0),
        bounds=(0, 1),
        has_exclusive_minimum=True,
        long_label="step size",
    ),
    Setting(
        "gamma",
        "γ",
        "Discount: the weight of a reward that comes one step later",
        (0.0, *_TENTHS, 0.95, 0.99, 1.0),
        bounds=(0, 1),
        long_label="discount",
    ),
    Setting(
        "epsilon",
        "ε",
        "Exploration: the probability of a random action",
        (0.0, 0.01, 0.02, 0.05, *_TENTHS, 1.0),
        bounds=(0, 1),
        long_label="exploration",
    ),
    Setting(
        "n",
        "n",
        "Rewards in each target; inf waits for the end (Monte Carlo)",
        (1, 2, 3, 4, 6, 8, 16, 32, 64, math.inf),
        choices=("inf",),
        bounds=(1, 10_000),
        is_integer=True,
        long_label="steps",
    ),
    Setting(
        "lambda",
        "λ",
        "Trace decay: how far back along the path each TD error reaches",
        (0.0, *_TENTHS, 0.95, 0.99, 1.0),
        bounds=(0, 1),
        long_label="trace decay",
    ),
    Setting(
        "trace",
        "trace",
        "A revisit sets the trace to 1 (replacing) or adds 1 (accumulating)",
        ("replacing", "accumulating"),
        choices=("replacing", "accumulating"),
    ),
    Setting(
        "planning",
        "planning",
        "Steps sampled from the model after each real one",
        (0, 1, 2, 5, 10, 20, 50, 100),
        bounds=(0, 1_000),
        is_integer=True,
    ),
    Setting(
        "kappa",
        "κ",
        "Planning adds κ√τ to the reward of a pair that was last taken τ steps ago",
        (0.0, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.1, 1.0),
        bounds=(0, 1_000),
        long_label="bonus",
    ),
    Setting(
        "theta",
        "θ",
        "A pair is queued for planning only if its TD error is larger than this",
        (0.0, 0.00001, 0.0001, 0.001, 0.01, 0.1, 1.0),
        bounds=(0, MAX_VALUE),
        long_label="threshold",
    ),
    PolicySetting(
        "policy",
        "policy",
        "What it follows, ε-greedily: its own Q, or a policy that it is given",
        _POLICY_NAMES,
        choices=_POLICY_NAMES,
        is_common=False,
    ),
    Setting(
        "epsilon-decay",
        "ε decay",
        "Shrinks ε: by a factor each episode, or as ε/k in the k-th episode",
        ("episode", *_DECAY_FACTORS, "none"),
        choices=("none", "episode"),
        bounds=(0, 1),
        has_exclusive_minimum=True,
        is_common=False,
    ),
    Setting(
        "epsilon-min",
        "ε minimum",
        "The floor of a decaying ε",
        (0.0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2),
        bounds=(0, 1),
        is_common=False,
    ),
    Setting(
        "alpha-decay",
        "α decay",
        "Shrinks α: by a factor each episode, as α/k, or as α/N(S,A) by visits",
        ("visits", "episode", *_DECAY_FACTORS, "none"),
        choices=("none", "episode", "visits"),
        bounds=(0, 1),
        has_exclusive_minimum=True,
        is_common=False,
    ),
    Setting(
        "q0",
        "initial value",
        "The estimate before any update; an optimistic one drives exploration",
        (-100.0, -50.0, -20.0, -10.0, -5.0, -1.0, 0.0, 1.0, 5.0, 10.0, 20.0, 50.0, 100.0),
        bounds=(-MAX_VALUE, MAX_VALUE),
        is_common=False,
    ),
    Setting(
        "max-steps",
        "step limit",
        "Truncates an episode after this many steps; its last state is not terminal",
        (10, 20, 50, 100, 200, 500, 1_000, 10_000, 100_000, 1_000_000),
        bounds=(1, 10_000_000),
        is_integer=True,
        is_common=False,
    ),
    Setting(
        "seed",
        "seed",
        "Starts the random numbers: the same seed gives the same run",
        (),
        bounds=(0, 10**15),
        is_integer=True,
        is_common=False,
    ),
    ProbabilitySetting(
        "slip",
        "slip",
        "Overrides a grid's own probability of moving sideways",
        (0.0, 0.05, *_TENTHS, 1.0),
        choices=(NO_OVERRIDE,),
        bounds=(0, 1),
        is_common=False,
    ),
    Setting(
        "step-reward",
        "step reward",
        "Overrides a grid's own reward for an ordinary step",
        # From −2 to −0.01, each gives another of the nine optimal policies of `four-by-three`.
        (-10.0, -5.0, -2.0, -1.6, -1.0, -0.5, -0.2, -0.06, -0.04, -0.025, -0.01, 0.0, 0.1, 1.0),
        choices=(NO_OVERRIDE,),
        bounds=(-MAX_VALUE, MAX_VALUE),
        is_common=False,
    ),
)
SETTINGS = {setting.key: setting for setting in _SETTINGS}
ALGORITHM_SPECIFIC_KEYS = {
    key for algorithm in ALGORITHMS.values() for key in algorithm.setting_keys
}
# The names that cannot be a rule parameter's. Adding one would break users' rule files.
RESERVED_NAMES = frozenset(
    {"Q", "V", "S", "A", "R", "S2", "A2", "done", "pi", "z", "M", "N", "rng"}
    | {"algo", "alpha", "gamma", "epsilon", "lam", "lambda", "policy", "q0", "seed"}
    | {"alpha_decay", "epsilon_decay", "max_steps"}
)
# A rule parameter with one of these names shares the built-in key, so that --n sets both.
_SHARED_KEYS = frozenset({"n", "planning", "trace"})


def get_parameter_key(name: str) -> str:
    """Return the setting key of the rule parameter `name`.

    The key is `name`, unless a built-in setting has that name. Then it is `rule.NAME`, so that
    adding a built-in setting changes the meaning of no rule file.
    """
    is_taken = name.replace("_", "-") in SETTINGS
    is_exempt = name.replace("-", "_") in RESERVED_NAMES or name in _SHARED_KEYS
    return f"rule.{name}" if is_taken and not is_exempt else name


def list_rule_keys(algos: Iterable[object]) -> set[str]:
    """Return the setting keys of the rule parameters of `algos`, which are values of `algo`."""
    return {
        key
        for algo in algos
        for key in get_rule_settings(VERSIONS[str(SETTINGS["algo"].parse(algo))])
    }


def resolve_keywords[Values: Sequence[object]](keywords: Mapping[str, Values]) -> dict[str, Values]:
    """Rename the Python API's `keywords` that are parameters of a rule under `algo` to their keys.

    If `keywords` has such a key already, the plain name is left to the built-in setting.
    """
    rule_keys = list_rule_keys(keywords.get("algo", ())) - keywords.keys()
    return {
        key if (key := get_parameter_key(name)) in rule_keys else name: values
        for name, values in keywords.items()
    }


def get_rule_settings(algorithm: Algorithm) -> dict[str, Setting]:
    """Return a `Setting` for each rule parameter of `algorithm`, by key."""
    settings = (
        _make_rule_setting(get_parameter_key(parameter.name), parameter, algorithm.title)
        for parameter in algorithm.rule_parameters
    )
    return {setting.key: setting for setting in settings}


@cache
def _make_rule_setting(key: str, parameter: RuleParameter, rule_title: str) -> Setting:
    """Define the setting `key` for `parameter`, with presets on the scale of its default."""
    magnitude = abs(parameter.default)
    candidates: list[float] = [0.0, 0.01, 0.02, 0.05, *_TENTHS, 1.0]
    if magnitude >= 1 or parameter.is_integer or 0 < magnitude < 0.01:
        candidates = [float(f"{digit}e{power}") for power in range(-12, 7) for digit in (1, 2, 5)]
        candidates = [
            0.0,
            *(
                value
                for value in candidates
                if magnitude / 20 <= value <= max(magnitude, parameter.is_integer) * 10
            ),
        ]
    if parameter.is_integer:
        candidates = [int(value) for value in (*candidates, 1, 2, 3, 4)]
    if parameter.default < 0:
        candidates += [-value for value in candidates]
    presets = tuple(
        sorted(value for value in {*candidates, parameter.default} if abs(value) <= MAX_VALUE)
    )
    description = f"A setting of {rule_title}, where its default is {parameter.default:g}"
    return Setting(
        key,
        parameter.name,
        description,
        presets,
        bounds=(-MAX_VALUE, MAX_VALUE),
        is_integer=parameter.is_integer,
    )


def find_setting(name: str) -> Setting:
    """Return the built-in or rule setting with the key or field name `name`."""
    key = "lambda" if name == "lam" else name.replace("_", "-")
    if key in SETTINGS:
        return SETTINGS[key]
    rule_settings: dict[str, Setting] = {}
    for algorithm in list(VERSIONS.values()):
        rule_settings |= get_rule_settings(algorithm)
    if name not in rule_settings:
        raise make_unknown_name_error("setting", name, [*SETTINGS, *rule_settings])
    return rule_settings[name]


def parse_setting(name: str, value: object) -> SettingValue:
    return find_setting(name).parse(value)
