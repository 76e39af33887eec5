name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests of upgrades build each released commit.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq git-lfs git-crypt nats-server tmux zsh fish openssh-server chromium nginx-light bubblewrap
          # Ubuntu otherwise keeps bubblewrap from making a user namespace.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          .ci/run
      # The fault runs and the benchmarks read /proc.
      - if: runner.os == 'macOS'
        run: |
          brew install git-lfs git-crypt nats-server tmux fish
          npm run check
          npm test
          npm run test:slow
