import pytest


@pytest.fixture(autouse=True)
def interpret_kernels(disable_background_compilation):
    """Apply `disable_background_compilation` to every test of the app."""
