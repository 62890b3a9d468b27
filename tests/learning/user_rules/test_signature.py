"""Inspecting a rule's signature without evaluating its annotations."""

import pytest
from support.user_rules import STORES_VALUE, get_stored_value

from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.learning.user_rules.user_rule import get_user_rule


@pytest.mark.parametrize(
    "annotation", ["NDArray", "np.missing", "'a b'", "'A' | None", "A[B] | None"]
)
def test_annotations_are_not_evaluated(load_source, annotation):
    algorithm = load_source(f"Count = int\ndef update(Q: {annotation}, k: Count = 3): Q[0, 0] = k")
    assert get_stored_value(algorithm) == 3 and algorithm.rule_parameters[0].is_integer


def test_helper_with_an_unresolved_annotation_is_translated(load_source):
    algorithm = load_source("def get_value(x: Missing = 2.0) -> Missing: return x" + STORES_VALUE)
    assert get_stored_value(algorithm) == 2 and get_user_rule(algorithm).translation.source


def test_exception_during_inspection_is_a_rule_error(load_source):
    with pytest.raises(UserRuleError, match="ValueError"):
        load_source("def update(Q): pass\nupdate.__wrapped__ = update")
