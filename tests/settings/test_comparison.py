import pytest

from tdtui.errors import InputError
from tdtui.settings import (
    format_labels,
    variants,
)
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")


def test_setting_multiplies_only_algorithms_that_use_it():
    values_by_name = {"algo": ["sarsa", "n-step-sarsa"], "n": [2, "inf", "2"], "gamma": [0.9]}
    actual = variants(CLIFF, values_by_name)
    assert format_labels(actual) == ["SARSA", "n-step SARSA, n 2", "n-step SARSA, n inf"]
    assert {variant.gamma for variant in actual} == {0.9}


@pytest.mark.parametrize(
    ("values_by_name", "message"),
    [({"seed": range(200), "q0": range(200)}, "more than 1,000"), ({"alpha": []}, "at least one")],
)
def test_too_many_or_no_variants_are_rejected(values_by_name, message):
    with pytest.raises(InputError, match=message):
        variants(CLIFF, values_by_name)


def test_random_policy_ignores_epsilon():
    actual = variants(CLIFF, {"policy": ["random", "optimal"], "epsilon": [0.1, 0.2]})
    assert [(variant.policy, variant.effective_epsilon) for variant in actual] == [
        ("random", 0),
        ("optimal", 0.1),
        ("optimal", 0.2),
    ]
