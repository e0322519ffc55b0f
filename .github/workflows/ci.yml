name: CI

# Forks' code runs here, so every job stays on GitHub's own runners.
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, no-spills]
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm # .ci/install-programs names Debian 12's packages
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - if: matrix.target != 'lint'
        uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - if: matrix.target != 'lint'
        run: .ci/install-programs
      - run: .ci/setup-without-a-gpu
      - run: PATH="$PWD/.tools/bin:$PATH" make ${{ matrix.target }}
