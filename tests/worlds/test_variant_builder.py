from pathlib import Path

import pytest

from tdtui.errors import InputError
from tdtui.worlds.load import load_world
from tdtui.worlds.policy_grid import PolicyGrid
from tdtui.worlds.variant_builder import build_variants

WALK = load_world("random-walk")


@pytest.fixture(autouse=True)
def create_policy_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    for name, text in {"a.txt": "E>>>>>G", "old/a.txt": "E<<<<<G", "random": "E<<>>>G"}.items():
        Path(name).write_text(text)


def resolve_policies(*values):
    return [variant.policy for variant in build_variants(WALK, {"policy": values})]


def test_random_walk_defaults_to_prediction():
    (variant,) = build_variants(WALK, {})
    assert (variant.algo, variant.policy, variant.alpha, variant.q0) == ("td", "random", 0.1, 0.5)


def test_policy_accepts_keyword_path_or_grid():
    text = "a.txt\n. → → → → → ."
    assert resolve_policies("Random", "a.txt") == ["random", text]
    assert resolve_policies(Path("a.txt"), PolicyGrid.from_text(text), text) == [text]
    assert resolve_policies(Path("random")) == ["random\n. ← ← → → → ."]


def test_policy_files_with_same_name_use_paths():
    names = [PolicyGrid.from_text(text).name for text in resolve_policies("a.txt", "old/a.txt")]
    assert names == ["a.txt", "old/a.txt"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [("optiml", "Did you mean optimal"), ("b.txt", "there is no file b.txt"), (3, "unknown")],
)
def test_unknown_policy_is_rejected(policy, message):
    with pytest.raises(InputError, match=message):
        resolve_policies(policy)


def test_same_steps_makes_first_variant_leader():
    first, second = build_variants(WALK, {"algo": ["td", "monte-carlo"]}, same_steps=True)
    assert (first.leader, second.leader) == (None, first)
    with pytest.raises(InputError, match="share a seed"):
        build_variants(WALK, {"seed": [1, 2]}, same_steps=True)
