"""A translated rule either gives the interpreter's result or raises, and is otherwise rejected.

Translated source is plain Python, so most tests run it without numba. TDTUI_COMPILE_ALL=1 compiles
every case, which checks the allowlist against a new version of numba.
"""

import itertools
import math
import os
from textwrap import indent

import numpy as np
import pytest
from support.user_rules import needs_numba

import tdtui
from tdtui.errors import InputError
from tdtui.learning.jit import engine
from tdtui.learning.learner import Learner
from tdtui.learning.user_rules import compilation, templates
from tdtui.learning.user_rules.loading import register_rule_functions
from tdtui.settings import Settings

HEADER = """\
WEIGHTS = np.array([0.1, 0.2, 0.3, 0.4])
def scale(value, factor=2): return value * factor
def get_positive(value):
    if value > 0:
        return value
def clear_row(row):
    row[:] = 0
    return 1.0
def recurse(count): return recurse(count - 1) if count else 0
def update(Q, N, S, R, done, rng):
"""
INTEGERS = (0, 1, 2, 3, -1, -3, -4, -5, 7, 70, 2**31 + 1, 2**52 + 1)
FLOATS = (0.0, -0.0, 0.5, 2.5, -1.0, -2.7, 0.1, 800.0, 1e200, 1e-200, math.inf, math.nan)

# Each is assigned to Q[0, 0].
EXPRESSIONS = [
    "math.sqrt(R)",
    "max(0.0, math.sqrt(R))",
    "math.log(R) > 0",
    "math.exp(R) > 0",
    "math.log1p(R) + math.tanh(S) + math.sin(R) + math.log2(3) + math.log10(7) + math.cos(S)",
    "math.pow(R, S)",
    "R**0.5 > 0",
    "R**2 + R**3",
    "R**S",
    "S**S % 5",
    "N[1, 1] ** S",
    "10**-3 * S",
    "R / S",
    "S / R",
    "Q[1, 1] / R",
    "R % S + R // 0.3",
    "7 // S + S % -3",
    "S * S * S % 7",
    "(S + S + S) % 2",
    "(S if done else 0.5) * S % 7",
    "-(0 if done else R)",
    "(1 - done) * R + (not done)",
    "1 if R and not S or done else 2",
    "int(R)",
    "round(R)",
    "math.floor(R) + math.ceil(R)",
    "max(R, 1, S) + min(1.0, R)",
    "max(Q[2]) + min(Q[2]) + sum(Q[1]) + abs(R) + abs(S)",
    "Q[2].max() + np.min(Q[2])",
    "Q[2].argmax() + np.argmin(Q[2])",
    "Q[1, S:].max()",
    "Q[1, :S].argmax()",
    "Q[1, :S].mean() + Q[:, 1].sum() + Q.sum()",
    "Q[S, 0]",
    "Q[S][S]",
    "Q[S].sum()",
    "Q[:, S].sum()",
    "Q[(S, 1)]",
    "(1.5, 2.5)[S]",
    "WEIGHTS[S] + WEIGHTS @ Q[1]",
    "Q[1, :S] @ Q[2]",
    "(Q[1, :S] + Q[2]).sum()",
    "(Q[1] / R).sum() + (N[1] / S).sum()",
    "(Q[2] ** 2).sum() + (N[1] * S).sum()",
    "np.sqrt(R) + np.sign(R) + np.floor(R) + np.isnan(R) + math.isinf(R)",
    "np.maximum(R, 1) + np.minimum(Q[2], 1).sum() + np.clip(R, -1, 1)",
    "np.where(Q[2] > 0, Q[1], 0).sum() + np.count_nonzero(Q[2]) + Q[2].any() + Q[2].all()",
    "np.flatnonzero(Q[2] > 0)[S]",
    "np.zeros(S % 9 - 2).size + np.full(2, R)[1] + np.arange(3)[1] + np.array([S, R]).sum()",
    "S in (1, 2) or 0 < R <= S",
    "done * S + int(done) + np.array([done, S])[0] + np.array([done, R])[0] + (Q[1] * done)[0]",
    "sum(R * Q[1, a] for a in range(S % 7)) + sum([a > S for a in range(4)])",
    "max([Q[2, a] for a in range(4) if a != S]) + np.argmin([a * R for a in range(3)])",
    "np.array([a * S for a in range(1, S % 5)]).size",
    "(Q[1, :S] + Q[2, :1]).size + (Q[1, :1] < Q[2, :S]).sum()",
    "np.where(Q[1, :S] > 0, Q[1], R).size",
    "np.maximum(Q[1, :S], Q[2]).size",
    "(Q + Q[1, :S]).size",
    "len(Q) + Q.shape[1] + Q.ndim",
    "scale(R) + scale(S, factor=0.5)",
    "get_positive(R) + 1",
    "rng.random() + rng.standard_normal() + rng.random(2)[1]",
    "rng.integers(S) + rng.integers(-2, S)",
    "rng.normal(1, R)",
    "rng.uniform(S, R)",
]
STATEMENTS = [
    *(f"Q[0, 0] = {expression}" for expression in EXPRESSIONS),
    "assert R > 0, 'negative'",
    "if R < 0:\n    raise KeyError(f'{R}')",
    "if not done:\n    target = R + Q[1].max()\nelse:\n    target = 0\nQ[0, 0] += target",
    "if done:\n    return\nelse:\n    target = R\nQ[0, 0] = target",
    "total = 0\nfor a in range(S % 9):\n    if a == 5:\n        break\n    total += Q[1, a]\n"
    "Q[0, 0] = total",
    "for a, count in enumerate(N[1]):\n    Q[0, a] = count * S",
    "for a in range(0, 3, S):\n    Q[0, a] = 1",
    "while S % 8:\n    S += 1\nQ[0, 0] = S",
    "Q[0, 0], Q[1, 1] = Q[1, 1], Q[0, 0]",
    "Q[rng.integers(3), 0] += rng.random()",
    "Q[S] = R",
    "Q[S, 1:] = R",
    "Q[0, S] = R",
    "Q[0, :S] = Q[1]",
    "Q[0, :S] += Q[1] * R",
    "Q[1, 1:] += Q[1, :-1]",
    "Q += Q[0]",
    "Q /= R",
    "Q *= done\nQ[1] -= S\nQ[2] = N[1]\nQ[0, 0] = done",
    "Q[S, :] += 1",
    "Q[1:, S] = Q[0, :2]",
    "row = Q[1]\nrow[row > 0] = Q[2, :S]",
    "row = Q[1]\nrow[Q[2, :S] > 0] += R",
    "Q[0] = Q[1] * 2 + clear_row(Q[1])",
]


@pytest.fixture
def load_body(load_source):
    return lambda body: load_source(HEADER + indent(body, "    ")).rule


def call_update(function, S, R, done):
    """Return the table and generator state after a call of `function`, or None if it raises."""
    Q, N = np.random.default_rng(0).normal(size=(3, 4)), np.arange(12).reshape(3, 4)
    Q[2, 1], N.flags.writeable = R, False
    rng = np.random.default_rng(1)
    try:
        with np.errstate(all="ignore"):
            function(Q, N, S, R, done, rng)
    except Exception:
        return None
    return repr(Q.tolist()), rng.bit_generator.state


def assert_parity(rule, is_compiled):
    if is_compiled:
        import numba

        compilation._register_guards()
    decorate = numba.njit(**compilation._OPTIONS) if is_compiled else lambda function: function
    assert not rule.translation.uncompilable_reason
    [translated], success_count = rule.translation.build_functions(decorate), 0
    for index, (S, R) in enumerate(itertools.product(INTEGERS, FLOATS)):
        arguments = S, R, index % 5 < 2
        if actual := call_update(translated, *arguments):
            assert actual == call_update(rule.functions[0], *arguments), arguments
            success_count += 1
    assert success_count >= 10


@pytest.mark.parametrize("body", STATEMENTS)
def test_translation_gives_pythons_result_or_raises(load_body, body):
    assert_parity(load_body(body), is_compiled="TDTUI_COMPILE_ALL" in os.environ)


@needs_numba
def test_compiled_power_rounds_as_pythons(load_body):
    import numba

    compilation._register_guards()
    rule = load_body("Q[0, 0] = R**2\nQ[0, 1] = R**0.5\nQ[0, 2] = 2**R\nQ[0, 3] = R**3")
    [compiled] = rule.translation.build_functions(numba.njit(**compilation._OPTIONS))
    table = np.zeros((1, 4))
    for R in np.random.default_rng(0).uniform(0, 9, 5000).tolist():
        compiled(table, 0, 0, R, False, 0)
        assert table[0].tolist() == [R**2, R**0.5, 2**R, R**3]


@pytest.mark.parametrize(
    "body",
    [
        "if not done:\n    target = R\nQ[0, 0] = target",
        "for a in range(S):\n    target = R\nQ[0, 0] = target",
        "while S:\n    if done:\n        break\n    target = S = 0\nQ[0, 0] = target",
        "for a in range(2):\n    if a:\n        Q[0, 0] = target\n    target = R",
    ],
)
def test_possibly_unbound_variable_is_rejected(load_body, body):
    assert (
        load_body(body).translation.uncompilable_reason
        == "target may have no value in `Q[0, 0] = target`"
    )


@pytest.mark.parametrize(
    "statement",
    [
        "N[0, 0] = 1",
        "N += 1",
        "WEIGHTS[0] = 1",
        "Q[0, 0] = (Q[1, 1] > 0) + (Q[1, 2] > 0)",
        "Q[0, 0] = -(Q[1, 1] > 0)",
        "Q[0, 0] = np.sqrt(done)",
        "Q[0, 0] = 1 << S",
        "Q[0, 0] = 9007199254740993 % 2",
        "Q[0, 0] = round(R, 2)",
        "Q[0, 0] = math.gamma(R)",
        "Q[0, 0] = np.tanh(R)",
        "Q[0, 0] = R or S",
        "Q[0, 0] = scale(R, size=2)",
        "Q[0, 0] = Q[1]",
        "Q[0, 0] = Q[done, 0]",
        "Q[0, 0] = Q[S if done else R, 0]",
        "Q[0, 0] = 1 if Q[1] else 0",
        "Q[0] = Q[1] ** R",
        "Q[0] = Q[1][N[1]]",
        "np.arange(2)[0] += R",
        "Q[0, 0] = sum([R for a in range(9)])",
        "del S",
    ],
)
def test_statement_outside_the_allowlist_is_rejected(load_body, statement):
    assert (
        load_body(statement).translation.uncompilable_reason
        == f"tdtui cannot compile `{statement}`"
    )


def test_recursion_is_rejected(load_body):
    assert "`return recurse(" in load_body("Q[0, 0] = recurse(S)").translation.uncompilable_reason


def test_function_without_source_is_rejected():
    namespace = {}
    exec("def update(Q): Q[0, 0] = 1", namespace)
    reason = register_rule_functions(namespace["update"]).rule.translation.uncompilable_reason
    assert reason == "the source of update is not available"


@pytest.mark.parametrize("name", templates.TEMPLATE_NAMES)
def test_template_is_translated(load_source, name):
    translation = load_source(templates.read_template(name)).rule.translation
    assert translation.source and not translation.uncompilable_reason


@needs_numba
def test_compiled_policy_reports_pythons_error_at_the_same_step(load_source):
    algorithm = load_source("""
        def update(Q, S, A, R, S2, alpha):
            Q[S, A] += alpha * (R + Q[S2].max() - Q[S, A])
        def get_bonus(count):
            return max(0.0, math.sqrt(1 - count / 300))
        def policy(S, N):
            share = get_bonus(N[S, 0]) / 4
            return [0.25, 0.25, share, 0.5 - share]
    """)
    world = tdtui.load_world("cliff")
    interpreted, compiled = (Learner(world, Settings(algorithm.name)) for _ in range(2))
    interpreted.advance(100_000)
    engine.load_kernels(compiled.kernels)
    compiled.advance(100_000)
    assert engine.is_compiled(compiled.kernels)
    assert compiled.step_count == interpreted.step_count > 400
    assert compiled.rule_error.line_number == 4 and "ValueError" in compiled.rule_error.message
    assert str(compiled.rule_error) == str(interpreted.rule_error)
    assert np.array_equal(compiled.values, interpreted.values)


def test_experiment_reports_an_unbound_variable(write_source):
    name = write_source("""
        def update(Q, S, A, R, S2, done, alpha):
            if not done:
                target = R + Q[S2].max()
            Q[S, A] += alpha * (target - Q[S, A])
    """)
    with pytest.raises(InputError, match=r"line 4.*UnboundLocalError"):
        tdtui.run("cliff", algo=name, runs=200)
