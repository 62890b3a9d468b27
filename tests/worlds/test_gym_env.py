import subprocess
import sys
from collections import Counter
from dataclasses import replace

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

import tdtui.gym  # noqa: F401 (registers the environments)
from tdtui.errors import InputError
from tdtui.worlds.grid import World
from tdtui.worlds.load import BUILTIN_WORLDS, load_world

LABEL_KEYS = ("name", "title", "description")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BUILTIN_WORLDS)
def test_env_is_registered_for_each_builtin_world(name):
    env = gymnasium.make(f"tdtui/{name}-v0")
    check_env(env.unwrapped)
    assert env.unwrapped.world == load_world(name)
    assert env.spec.max_episode_steps == load_world(name).defaults.get("max-steps")
    reloaded = load_world(f"gym:tdtui/{name}-v0")
    assert (
        replace(load_world(name), **{key: getattr(reloaded, key) for key in LABEL_KEYS}) == reloaded
    )
    assert not reloaded.parse_warnings


def test_env_id_with_module_prefix_needs_no_import():
    code = "import gymnasium; print(gymnasium.make('tdtui.gym:tdtui/windy-v0').reset()[0])"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"30"


def test_env_from_file_truncates_at_max_steps(tmp_path):
    (tmp_path / "w.toml").write_text('map = "S.G"\n[defaults]\nmax-steps = 2')
    env = gymnasium.make("tdtui/Grid-v0", world=tmp_path / "w.toml", render_mode="ansi")
    check_env(env.unwrapped)
    env.reset()
    assert env.step(1)[:4] == (1, -1, False, False)
    assert env.render() == "S@G\n"
    assert env.step(3)[:4] == (0, -1, False, True)
    with pytest.raises(InputError, match="0 to 3"):
        env.step(4)


@pytest.mark.parametrize(
    ("world_limit", "override", "expected_limit"),
    [(3, None, 3), (3, 5, 5), (3, 2, 2), (3, -1, None), (None, None, None), (None, 4, 4)],
)
def test_env_max_episode_steps_overrides_world_limit(world_limit, override, expected_limit):
    world = World("w", ("S.G",), defaults={"max-steps": world_limit} if world_limit else {})
    original = gymnasium.make("tdtui/Grid-v0", world=world, max_episode_steps=override)
    assert original.spec.max_episode_steps == expected_limit
    for env in (original, gymnasium.make(original.spec)):
        env.reset()
        assert next((step for step in range(1, 9) if env.step(0)[3]), None) == expected_limit


def test_env_samples_random_rewards():
    env = gymnasium.make("tdtui/noisy-v0")
    env.reset(seed=0)
    reward_counts = Counter(env.step(3)[1] for _ in range(2000))
    assert reward_counts == pytest.approx({-12: 1000, 10: 1000}, abs=70)


def test_env_samples_next_states_by_probability():
    env = gymnasium.make("tdtui/Grid-v0", world=World("w", ("...", ".S.", "..G"), slip=0.2))
    env.reset(seed=0)
    state_counts = Counter((env.reset(), env.step(0))[1][0] for _ in range(3000))
    frequencies = {state: count / 3000 for state, count in state_counts.items()}
    assert frequencies == pytest.approx({1: 0.8, 3: 0.1, 5: 0.1}, abs=0.025)


def test_named_world_masks_missing_actions():
    env = gymnasium.make("tdtui/student-v0", render_mode="ansi")
    study, _, sleep, pub, _ = range(5)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0, 0, 0]
    state, reward, _, _, info = env.step(study)
    assert (reward, env.render(), info["action_mask"].tolist()) == (
        -2,
        "class 2\n",
        [1, 0, 1, 0, 0],
    )
    assert env.unwrapped.P[state][pub] == env.unwrapped.P[state][study]
    assert env.step(sleep)[1:3] == (0, True)
