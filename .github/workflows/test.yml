name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: python -m pip install -e '.[all]' --group test --group lint
      - run: python -m pytest -n auto
      - run: python -m ruff check . && python -m ruff format --check . && python -m mypy
        if: runner.os == 'Linux'
      - run: .ci/wheel
