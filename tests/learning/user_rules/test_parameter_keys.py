"""A rule parameter keeps its meaning when a built-in setting of the same name is added."""

import json
from dataclasses import dataclass

import pytest
from support.app_driver import launch_app, run_async_test

import tdtui
from tdtui.algorithms import ALGORITHMS, VERSIONS
from tdtui.cli import main
from tdtui.learning.user_rules.errors import UserRuleError
from tdtui.settings import SETTINGS, Setting, Settings
from tdtui.timeline.edits import Change
from tdtui.timeline.jobs import finish
from tdtui.timeline.run import Run
from tdtui.timeline.saved import open_run, save_run
from tdtui.worlds.load import load_world

RULE_SOURCE = "def update(Q, sigma=0.5):\n    Q[36] = sigma"
RULE_KEY = "rule.sigma"


@pytest.fixture
def add_builtin_sigma(monkeypatch):
    """Return a function that adds a setting `sigma` for all algorithms, with the default 7."""

    @dataclass(frozen=True)
    class ExtendedSettings(Settings):
        sigma: float = 7.0

    def add_builtin_sigma():
        setting = Setting("sigma", "σ", "A built-in setting", (5.0, 7.0, 9.0), bounds=(5, 9))
        monkeypatch.setitem(SETTINGS, "sigma", setting)
        for name in ("sigma", "__init__", "__eq__", "__hash__", "__dataclass_fields__"):
            monkeypatch.setattr(Settings, name, getattr(ExtendedSettings, name), raising=False)

    return add_builtin_sigma


@pytest.fixture
def rule(add_builtin_sigma, load_source):
    add_builtin_sigma()
    return load_source(RULE_SOURCE)


def get_sigmas(settings):
    """Return the built-in `sigma` of `settings` and the rule's."""
    return settings["sigma"], settings[RULE_KEY]


@pytest.mark.parametrize("name", ["algo", "policy", "q0", "seed", "max_steps", "alpha_decay"])
def test_reserved_name_is_rejected(load_source, name):
    with pytest.raises(UserRuleError, match=f"{name} is a built-in setting"):
        load_source(f"def update(Q, {name}=1): pass")


def test_settings_store_both_values(rule):
    defaults = Settings(rule.name)
    assert get_sigmas(defaults) == (7, 0.5)
    assert get_sigmas(defaults.replace_values({"sigma": 9})) == (9, 0.5)
    changed = defaults.replace_values({RULE_KEY: -2})
    assert get_sigmas(changed) == (7, -2)
    assert Settings().replace_values(changed.to_data()) == changed


def test_set_option_changes_the_rule_and_the_flag_changes_the_builtin(rule, capsys):
    command = "run --algo sarsa mine.py --set sigma=0 1 --sigma 9 --sweep sigma --json"
    assert main([*command.split(), "--episodes", "1", "--max-steps", "3"]) == 0
    sarsa, *results = json.loads(capsys.readouterr().out)["results"]
    assert sarsa["settings"]["sigma"] == 9 and RULE_KEY not in sarsa["settings"]
    assert [get_sigmas(result["settings"]) for result in results] == [(9, 0), (9, 1)]
    assert [result["label"] for result in results] == ["mine.py, sigma 0", "mine.py, sigma 1"]


def test_api_keyword_belongs_to_a_rule_that_has_it(rule):
    sarsa, *results = tdtui.run(algo=["sarsa", "mine.py"], sigma=[0, 1], episodes=1, max_steps=20)
    assert sarsa.settings["sigma"] == 7
    assert [get_sigmas(result.settings) for result in results] == [(7, 0), (7, 1)]
    assert [result.first_run.values[36, 0] for result in results] == [0, 1]

    [sarsa] = tdtui.run(algo="sarsa", sigma=9, episodes=1, max_steps=20)
    assert sarsa.settings["sigma"] == 9
    [result] = tdtui.run(algo="mine.py", sigma=9, episodes=1, max_steps=20, **{RULE_KEY: 2})
    assert get_sigmas(result.settings) == (9, 2)


@run_async_test
async def test_settings_panel_has_a_row_for_each(rule):
    async with launch_app(algo=rule.name, size=(120, 40)) as driver:
        assert "σ" in driver.text and "sigma" in driver.text
        for key, expected in [(RULE_KEY, (7, 0.6)), ("sigma", (9, 0.6))]:
            driver.session.selection.setting_key = key
            await driver.press("right")
            assert get_sigmas(driver.session.lane.settings) == expected


@pytest.mark.parametrize("is_rule_loaded", [True, False])
@pytest.mark.parametrize("is_saved_earlier", [True, False])
def test_saved_run_restores_both_values(
    add_builtin_sigma, load_source, is_saved_earlier, is_rule_loaded
):
    if not is_saved_earlier:
        add_builtin_sigma()
    rule, key = load_source(RULE_SOURCE), "sigma" if is_saved_earlier else RULE_KEY
    saved = Run.of(load_world("cliff"), [Settings(rule.name).replace_values({key: 1})])
    saved.forward(5)
    saved.apply(Change(key, 2))
    if not is_saved_earlier:
        saved.apply(Change("sigma", 9))
    saved.forward(5)
    save_run(saved, "a.tdrun")
    if is_saved_earlier:
        add_builtin_sigma()
    if not is_rule_loaded:
        del ALGORITHMS[rule.name], VERSIONS[rule.name]

    opened = finish(open_run("a.tdrun"))
    assert get_sigmas(opened.initial_variants[0]) == (7, 1)
    assert get_sigmas(opened.lanes[0].settings) == (7 if is_saved_earlier else 9, 2)
    assert opened.all_edits[0].edit == Change(RULE_KEY, 2)
    assert opened.earliest_tick == (0 if is_rule_loaded else 10)
