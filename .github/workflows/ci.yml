name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  full:
    name: Linux x86-64, every check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install the tools that the export tests call
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends \
            valgrind verilator qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - run: .ci/run

  tests:
    name: ${{ matrix.os }}, tests
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m pip install -e ".[dev]"
      - run: tosa-jit demo
      - run: pytest -n auto -rs --durations=15
