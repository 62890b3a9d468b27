"""Each rule gets separate instances of its helper modules."""

import os
import py_compile
import sys
from types import ModuleType

import pytest
from support.user_rules import (
    STORES_VALUE,
    get_stored_value,
)

from tdtui.learning.user_rules.loading import load_rule
from tdtui.learning.user_rules.user_rule import get_user_rule


@pytest.mark.parametrize(
    "source",
    [
        "lazy import random\ndef get_value(): return random.random()",
        "lazy from random import random as get_value",
        "lazy import numpy.random as r\ndef get_value(): return r.rand()",
        "lazy import numpy\ndef get_value(): return numpy.random.rand()",
        "lazy from noise import get_value",
        "lazy import noise\ndef get_value(): return noise.get_value()",
        "def get_value():\n    from numpy import random\n    return random.rand()",
    ],
)
def test_lazily_imported_randomness_is_detected(load_source, write_source, source):
    write_source("lazy import random\ndef get_value(): return random.random()", "noise.py")
    assert (
        "random numbers" in get_user_rule(load_source(source + STORES_VALUE)).nondeterminism_reason
    )


IMPORTS = [
    "from helpers import get_value",
    "lazy from helpers import get_value",
    "import helpers\ndef get_value(): return helpers.get_value()",
    "def get_value():\n    import helpers\n    return helpers.get_value()",
    "from package import get_value",
    "lazy import package.inner\ndef get_value(): return package.inner.get_value()",
    "lazy from package import inner\ndef get_value(): return inner.get_value()",
]


def write_rule_directory(directory, statement, value):
    """Write a rule whose get_value returns `value`, from the end of a chain of imports."""
    (directory / "package").mkdir(parents=True, exist_ok=True)
    (directory / "package/__init__.py").write_text("lazy from .inner import get_value")
    (directory / "package/inner.py").write_text("from helpers import get_value")
    (directory / "helpers.py").write_text(f"def get_value(): return {value}")
    (directory / "rule.py").write_text(statement + STORES_VALUE)
    return directory / "rule.py"


@pytest.mark.parametrize("statement", IMPORTS)
def test_rules_do_not_share_helper_modules(tmp_path, monkeypatch, statement):
    unrelated = ModuleType("helpers")
    unrelated.get_value = lambda: 9
    monkeypatch.setitem(sys.modules, "helpers", unrelated)
    rules = [load_rule(write_rule_directory(tmp_path / str(n), statement, n)) for n in (1, 2)]
    assert [get_stored_value(rule) for rule in rules] == [1, 2]


@pytest.mark.parametrize("statement", IMPORTS)
def test_edited_helper_makes_a_new_version_despite_a_stale_pyc(tmp_path, statement):
    path, helper = write_rule_directory(tmp_path, statement, 1), tmp_path / "helpers.py"
    py_compile.compile(helper)
    old, stat = load_rule(path), helper.stat()
    helper.write_text("def get_value(): return 2")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    new = load_rule(path)
    assert new.name != old.name and (get_stored_value(old), get_stored_value(new)) == (1, 2)
    if get_user_rule(new).serialized:
        assert get_user_rule(new).compiled_name != get_user_rule(old).compiled_name


def test_helper_on_a_path_that_the_rule_adds_is_reloaded(load_source, write_source, tmp_path):
    (tmp_path / "common").mkdir()
    source = "import sys\nsys.path.append('common')\nfrom shared import get_value" + STORES_VALUE
    for value in (1, 2):
        write_source(f"def get_value(): return {value}", "common/shared.py")
        assert get_stored_value(load_source(source)) == value


def test_sibling_file_does_not_shadow_a_library(load_source, write_source):
    write_source("raise RuntimeError", "statistics.py")
    source = "from statistics import mean\ndef get_value(): return mean([1, 3])"
    assert get_stored_value(load_source(source + STORES_VALUE)) == 2
