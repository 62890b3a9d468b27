"""The extras' environment markers, and the version."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tdtui.learning.jit import engine
from tdtui.version import __version__

PYPROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
        ("linux", "armv7l", False),
        ("darwin", "arm64", True),
        ("darwin", "x86_64", False),
        ("win32", "AMD64", True),
        ("win32", "ARM64", False),
    ],
)
def test_numba_is_required_and_suggested_only_where_it_has_a_wheel(
    system, machine, has_wheel, monkeypatch
):
    requirements = map(Requirement, PYPROJECT["project"]["optional-dependencies"]["fast"])
    environment = {"sys_platform": system, "platform_machine": machine}
    assert (
        any(requirement.marker.evaluate(environment) for requirement in requirements) == has_wheel
    )
    with monkeypatch.context() as patch:
        patch.setattr(engine, "is_numba_installed", lambda: False)
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr(sys, "platform", system)
        is_suggested = engine.is_installable()
    assert is_suggested == has_wheel


def test_version_option_imports_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "tdtui", "--version"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (process.returncode, process.stdout) == (0, f"tdtui {__version__}\n")
    assert "numpy" not in process.stderr
