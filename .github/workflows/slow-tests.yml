# The tests that CI has no time for. Each job stays under a hosted runner's limit of 6 hours.
name: Slow tests

on:
  schedule:
    - cron: "17 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    strategy:
      fail-fast: false
      matrix:
        tests:
          - tests/source/test_real_runtimes.py
          - tests/source/test_real_wheel.py
          - tests/source/test_upstream_suite.py
          - >-
            tests/source --ignore tests/source/test_real_runtimes.py
            --ignore tests/source/test_real_wheel.py --ignore tests/source/test_upstream_suite.py
          - tests/ops tests/wheels tests/sdk
          - tests --ignore tests/source --ignore tests/ops --ignore tests/wheels --ignore tests/sdk
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 355
    steps:
      - uses: actions/checkout@v4
      # Two projects of the op corpus link with these.
      - run: apt-get update && apt-get install -y --no-install-recommends libmpich-dev libjpeg-dev
      # One test at a time, because a build already uses every core.
      - run: scripts/test -m slow --numprocesses=0 --strict-skips ${{ matrix.tests }}
