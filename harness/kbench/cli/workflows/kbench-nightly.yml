# Runs `kbench nightly`, and keeps its results on the branch nightly-results.
# include setup.txt
#   KBENCH_NIGHTLY_OPTIONS   flags for this one alone, such as: --history-baseline COMMIT
name: kbench nightly

# Add no trigger that a fork can cause. kbench-pull-request.yml says how to keep forks off runners.
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      base:
        description: Compare with this commit, not the last night's

permissions:
  contents: read

concurrency: kbench-nightly

defaults:
  run:
    shell: bash

env:
  # include settings.txt
  RESULTS: kbench-runs/nightly

jobs:
  night:
    name: Run the night
    # Another branch's times do not belong in the history.
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: [self-hosted, linux, "${{ vars.KBENCH_BACKEND || 'cuda' }}"]
    timeout-minutes: 330
    outputs:
      recorded: ${{ steps.collect.outputs.recorded }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0 # This fetches the last night's commit, and the results branch.
          persist-credentials: false
      # include find-kbench.txt
      - name: Restore the earlier nights
        id: restore
        run: |
          # include results-branch.sh restore
          restore "$RESULTS"
          echo "night=$(date -u +%Y-%m-%dT%H%M%SZ)" >> "$GITHUB_OUTPUT"
      - name: Measure
        timeout-minutes: 300
        env:
          NIGHT: ${{ steps.restore.outputs.night }}
          BASE: ${{ inputs.base }}
          NIGHTLY_OPTIONS: ${{ vars.KBENCH_NIGHTLY_OPTIONS }}
        run: |
          read -ra words <<< "${CASES//$'\n'/ } $OPTIONS $NIGHTLY_OPTIONS"
          exec "$KBENCH" nightly "${words[@]}" --backend "$BACKEND" --night "$NIGHT" \
            --base "$BASE" --results "$RESULTS"
      - name: Collect tonight's results
        id: collect
        if: always() && steps.restore.outputs.night
        env:
          NIGHT: ${{ steps.restore.outputs.night }}
          NIGHTLY_OPTIONS: ${{ vars.KBENCH_NIGHTLY_OPTIONS }}
        run: |
          summary=$RESULTS/summaries/$BACKEND/$NIGHT.md
          # A night that was cancelled or timed out keeps the rows that it finished.
          if [ ! -f "$summary" ] && [ -d "kbench-runs/nightly-work/$BACKEND/$NIGHT" ]; then
            read -ra words <<< "$NIGHTLY_OPTIONS"
            "$KBENCH" nightly --record "${words[@]}" --backend "$BACKEND" --night "$NIGHT" \
              --results "$RESULTS" || true
          fi
          [ -f "$summary" ] || exit 0
          head -c 1000000 "$summary" >> "$GITHUB_STEP_SUMMARY"
          mkdir kbench-runs/tonight
          (cd "$RESULTS" && cp -r --parents ./*/"$BACKEND/$NIGHT"* ../tonight)
          echo "recorded=$BACKEND $NIGHT" >> "$GITHUB_OUTPUT"
      - if: always() && steps.collect.outputs.recorded
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: kbench-night
          path: kbench-runs/tonight
          overwrite: true

  keep:
    name: Keep the results
    needs: night
    if: always() && needs.night.outputs.recorded
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # Only this hosted job, which runs no kernel, can push.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: kbench-night
          path: kbench-runs/tonight
      - name: Push to nightly-results
        env:
          MESSAGE: ${{ needs.night.outputs.recorded }}
          GH_TOKEN: ${{ github.token }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: "!gh auth git-credential"
        run: |
          # include results-branch.sh save
          save kbench-runs/tonight "$MESSAGE"
