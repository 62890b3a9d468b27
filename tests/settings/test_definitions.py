import json
import math

import pytest

from tdtui.errors import InputError
from tdtui.settings import (
    SETTINGS,
    Settings,
    make_default_settings,
    parse_setting,
)
from tdtui.worlds.grid import World
from tdtui.worlds.load import load_world

CLIFF = load_world("cliff")


@pytest.mark.parametrize(
    ("name", "raw_value", "value"),
    [
        ("algo", " Q-Learning ", "q-learning"),
        ("alpha", "1", 1.0),
        ("n", "inf", math.inf),
        ("n", "8.0", 8),
        ("lam", 0, 0.0),
        ("q0", "−5", -5.0),
        ("max_steps", "1e4", 10_000),
        ("alpha-decay", "visits", "visits"),
        ("epsilon-decay", "0.99", 0.99),
    ],
)
def test_parse_setting_converts_valid_value(name, raw_value, value):
    parsed = parse_setting(name, raw_value)
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "raw_value", "message"),
    [
        ("alpha", 0, "above 0, up to 1"),
        ("alpha", "nan", "alpha must be"),
        ("gamma", 1.01, "from 0 to 1"),
        ("epsilon", "", "epsilon must be"),
        ("q0", "inf", "q0 must be"),
        ("n", 2.5, "whole number from 1 to 10,000 or inf"),
        ("seed", -1, "whole number"),
        ("seed", True, "whole number"),
        ("epsilon-decay", "visits", "none or episode"),
        ("algo", "qlearning", "Did you mean q-learning"),
        ("alhpa", 1, "Did you mean alpha"),
    ],
)
def test_parse_setting_error_describes_valid_values(name, raw_value, message):
    with pytest.raises(InputError, match=message):
        parse_setting(name, raw_value)


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_presets_and_default_round_trip_through_json(setting):
    for value in (*setting.presets, Settings()[setting.key]):
        settings = Settings().replace_values({setting.key: value})
        assert settings[setting.key] == value
        saved = json.dumps(settings.to_data(), allow_nan=False)
        assert Settings().replace_values(json.loads(saved)) == settings


@pytest.mark.parametrize(
    ("key", "value", "down", "up"),
    [
        ("alpha", 0.5, 0.4, 0.6),
        ("alpha", 0.55, 0.5, 0.6),
        ("alpha", 1.0, 0.9, 1.0),
        ("alpha", 0.001, 0.001, 0.01),
        ("n", 100, 64, math.inf),
        ("algo", "sarsa", "monte-carlo", "q-learning"),
        ("seed", 0, 0, 1),
        ("epsilon-decay", 0.9999, 0.999, "none"),
        ("epsilon-decay", 0.5, "episode", 0.9),
    ],
)
def test_get_adjacent_value_returns_neighbouring_presets(key, value, down, up):
    assert SETTINGS[key].get_adjacent_value(value, -1) == down
    assert SETTINGS[key].get_adjacent_value(value, 1) == up


def test_format_value_preserves_precision():
    texts = [SETTINGS["gamma"].format_value(value) for value in (1.0, 0.3, 0.9999999)]
    assert texts == ["1", "0.3", "0.9999999"]


def test_default_settings_depend_on_world():
    lake = make_default_settings(load_world("frozen-lake"))
    assert (lake.alpha, lake.gamma, lake.max_steps) == (0.1, 0.99, 100)
    assert make_default_settings(CLIFF).max_steps == 10_000
    assert make_default_settings(World("big", ("S" * 20,) * 20)).max_steps == 40_000
