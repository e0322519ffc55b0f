name: Nightly

# These jobs run on our own machines. Add no trigger that a fork can cause, such as pull_request.
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      base:
        description: Compare with this commit, not the last night's

permissions:
  contents: read

concurrency: nightly

env:
  SHARDS: ${{ vars.NIGHTLY_SHARDS || 2 }}
  RESULTS: kbench-runs/nightly
  NIGHTLY_WORK: kbench-runs/nightly-work

jobs:
  plan:
    # Another branch's times do not belong in the history.
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-24.04
    outputs:
      night: ${{ steps.plan.outputs.night }}
      shards: ${{ steps.plan.outputs.shards }}
      backends: ${{ vars.NIGHTLY_BACKENDS || '["cuda", "rocm"]' }}
    steps:
      - id: plan
        run: |
          echo "night=$(date -u +%Y-%m-%dT%H%M%SZ)" >> "$GITHUB_OUTPUT"
          echo "shards=[$(seq -s, "$SHARDS")]" >> "$GITHUB_OUTPUT"

  measure:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        backend: ${{ fromJSON(needs.plan.outputs.backends) }}
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    runs-on: [self-hosted, linux, "${{ matrix.backend }}"]
    timeout-minutes: 300
    env:
      NIGHT: ${{ needs.plan.outputs.night }}
      BACKEND: ${{ matrix.backend }}
      SHARD: ${{ matrix.shard }}
      BASE: ${{ inputs.base }}
      OPTIONS: ${{ vars.NIGHTLY_OPTIONS }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # the last night's commit, and the results branch
          persist-credentials: false
      - run: scripts/nightly-branch.sh restore "$RESULTS" commits regressions
      - run: make nightly-shard
        env:
          # Outside the checkout, so that torch and Triton stay the same from night to night.
          VENV: ${{ runner.tool_cache }}/kbench-${{ matrix.backend }}
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: shard-${{ matrix.backend }}-${{ matrix.shard }}
          path: ${{ env.NIGHTLY_WORK }}
          overwrite: true

  record:
    needs: [plan, measure]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    strategy:
      fail-fast: false
      max-parallel: 1 # each pushes to the same branch
      matrix:
        backend: ${{ fromJSON(needs.plan.outputs.backends) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    env:
      NIGHT: ${{ needs.plan.outputs.night }}
      BACKEND: ${{ matrix.backend }}
      HISTORY_OPTIONS: ${{ vars.NIGHTLY_HISTORY_OPTIONS }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: .ci/setup-without-a-gpu
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-${{ matrix.backend }}-*
          path: ${{ env.NIGHTLY_WORK }}
          merge-multiple: true
      - run: scripts/nightly-branch.sh restore "$RESULTS"
      - run: make nightly-record
      - if: ${{ !cancelled() }}
        run: scripts/nightly-branch.sh save "$RESULTS" "$BACKEND $NIGHT"
        env:
          GH_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: "!gh auth git-credential"
      - if: ${{ !cancelled() }}
        run: head -c 1000000 "$RESULTS/summaries/$BACKEND/$NIGHT.md" >> "$GITHUB_STEP_SUMMARY"
