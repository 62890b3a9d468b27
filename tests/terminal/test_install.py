"""The built wheel, installed away from the checkout beside only the packages that it asks for."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.pseudoterminal import Terminal, build_environment, needs_terminal

pytestmark = needs_terminal

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
ISOLATED_VARIABLES = {"PYTHONPATH": None, "NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": None}


def run(*command, cwd, env=None):
    env = build_environment(ISOLATED_VARIABLES | (env or {}))
    return subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)


def resolve_requirements(requirements, extras=()):
    """Yield the distributions of `requirements`, and of their dependencies."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(
            requirement.marker.evaluate({"extra": x}) for x in ("", *extras)
        ):
            yield (package := distribution(requirement.name))
            yield from resolve_requirements(package.requires or [], requirement.extras)


def install(wheel, directory, *extras):
    """Install `wheel` into a new environment, which links to this one's packages to avoid a
    network.
    """
    venv.create(directory, symlinks=True)
    (site,) = directory.glob("lib/python*/site-packages")
    optional = [
        requirement for extra in extras for requirement in PROJECT["optional-dependencies"][extra]
    ]
    for package in resolve_requirements(["pip", *PROJECT["dependencies"], *optional]):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    pip = directory / "bin/python", "-m", "pip", "install", "--no-index", "--no-compile"
    process = run(*pip, wheel, cwd=directory)
    assert process.returncode == 0, process.stderr
    return directory / "bin/tdtui"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    process = run(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory, cwd=CHECKOUT
    )
    assert process.returncode == 0, process.stderr
    return next(directory.glob("*.whl"))


@pytest.fixture(scope="module")
def bare_install(wheel, tmp_path_factory):
    """With no extra, and a space in its directory's name."""
    return install(wheel, tmp_path_factory.mktemp("bare") / "my env")


def extract_install_command(text):
    """Return the install command in `text`, however it was wrapped."""
    match = re.search(r"To add it, run:(.*?install\s+\w+)", text, re.DOTALL)
    assert match, text
    return match[1]


def build_install_command(bare_install, package):
    return [str(bare_install.with_name("python")), "-m", "pip", "install", package]


def test_installed_app_learns_the_cliff(bare_install, tmp_path):
    def has_learned(text):
        return (terminal.read_counter("episode", text) or 0) > 200 and re.search(
            r"path: 1[57] st", text
        )

    with Terminal(
        [bare_install, "--speed", 5000], env=ISOLATED_VARIABLES, cwd=tmp_path
    ) as terminal:
        terminal.wait_for(has_learned)
        assert "SARSA" in terminal.text and "Cliff Walking" in terminal.text
        terminal.press("q")
        assert terminal.finish() == 0


def test_wheel_contains_every_builtin_world(bare_install, tmp_path):
    worlds = [file.stem for file in (CHECKOUT / "tdtui/worlds/builtin").glob("*.toml")]
    assert len(worlds) > 1
    assert set(worlds) <= set(run(bare_install, "list", cwd=tmp_path).stdout.split())


@pytest.mark.parametrize(
    ("arguments", "package"),
    [
        ("run gym:FrozenLake-v1", "gymnasium"),
        ("solve gym:FrozenLake-v1", "gymnasium"),
        ("run --plot a.png", "matplotlib"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(bare_install, arguments, package, tmp_path):
    process = run(bare_install, *arguments.split(), cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert shlex.split(extract_install_command(process.stderr)) == build_install_command(
        bare_install, package
    )


@pytest.mark.parametrize(
    ("code", "package"),
    [
        ("import tdtui.gym", "gymnasium"),
        ("import tdtui; tdtui.run('cliff', episodes=5).plot()", "matplotlib"),
    ],
)
def test_python_names_the_extra_that_it_lacks(bare_install, code, package, tmp_path):
    process = run(bare_install.with_name("python"), "-c", code, cwd=tmp_path)
    assert shlex.split(
        extract_install_command(process.stderr.splitlines()[-1])
    ) == build_install_command(bare_install, package)


def test_the_app_names_the_fast_extra_at_top_speed_and_in_the_lab(bare_install, tmp_path):
    def has_install_hint(text):
        return "install numba" in text and shlex.split(
            extract_install_command(text)
        ) == build_install_command(bare_install, "numba")

    with Terminal(
        [bare_install, "--paused", "--speed", "max"], (250, 24), ISOLATED_VARIABLES, tmp_path
    ) as terminal:
        terminal.wait_for(has_install_hint)
        terminal.press("l")
        terminal.wait_for(lambda text: "Summary" in text and has_install_hint(text))


def test_a_long_wait_names_the_fast_extra(bare_install, tmp_path):
    command = [bare_install, "run", "--runs", 2_000, "--episodes", 5_000]
    with Terminal(command, (250, 24), ISOLATED_VARIABLES, tmp_path) as terminal:
        terminal.wait_for("install numba")
        assert shlex.split(extract_install_command(terminal.text)) == build_install_command(
            bare_install, "numba"
        )
        terminal.press("ctrl+c")
        terminal.finish()


@pytest.fixture
def read_only_install(wheel, tmp_path):
    """The command with `fast`, where neither its own nor the home directory is writable."""
    command = install(wheel, tmp_path / "env", "fast")
    directories = [directory for directory, _, _ in os.walk(tmp_path)]
    for directory in directories:
        Path(directory).chmod(0o555)
    # Permissions bind root only once it has given up the right to override them.
    drop_privileges = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    drop_privileges = drop_privileges if os.geteuid() == 0 else []
    assert run(*drop_privileges, "touch", "a", cwd=tmp_path).returncode != 0
    yield [*drop_privileges, command]
    for directory in directories:
        Path(directory).chmod(0o755)


def test_app_runs_without_a_writable_directory(read_only_install, tmp_path):
    home = {"HOME": tmp_path}
    # Worth compiling.
    process = run(*read_only_install, "run", "--runs", 200, "--json", cwd=tmp_path, env=home)
    assert (process.returncode, process.stderr) == (0, "")
    assert json.loads(process.stdout)["results"][0]["runs"] == 200

    with Terminal(
        [*read_only_install, "--paused"], env=ISOLATED_VARIABLES | home, cwd=tmp_path
    ) as terminal:
        terminal.wait_for("step 0")
        terminal.press("s ctrl+s enter")
        terminal.wait_for("Cannot write cliff.tdrun: Permission denied")
        terminal.press("s")
        terminal.wait_for("step 2")
