# Compares a pull request with its base, and puts the verdicts in the job summary.
# include setup.txt
#
# The `if` below skips pull requests from forks. It cannot stop a fork that edits this file or adds
# a workflow, since GitHub runs a pull request's own copy. So in Settings > Actions > General,
# require approval for all external contributors, and approve no run that changes .github/. In a
# private repository, leave workflows from forks' pull requests switched off.
name: kbench pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: kbench-pull-request-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # include settings.txt

jobs:
  compare:
    name: Compare with the base
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, "${{ vars.KBENCH_BACKEND || 'cuda' }}"]
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 2 # HEAD is the merge, and its first parent is the base.
          persist-credentials: false
      # include find-kbench.txt
      - name: Compare
        run: |
          read -ra words <<< "${CASES//$'\n'/ } $OPTIONS"
          out=$(mktemp -d "$RUNNER_TEMP/kbench.XXXXXX")
          code=0
          "$KBENCH" compare "$(git rev-parse HEAD^1)" HEAD "${words[@]}" --backend "$BACKEND" \
            --out "$out" || code=$?
          if [ ! -f "$out/comparison.json" ]; then
            echo "kbench compare exited $code with no verdicts; see the log." >> "$GITHUB_STEP_SUMMARY"
            exit "$code"
          fi
          "$KBENCH" report "$out" --out "$out/summary.md"
          head -c 1000000 "$out/summary.md" >> "$GITHUB_STEP_SUMMARY"
          # Rows that are only added or removed have nothing to be compared with, which is no fault.
          if [ "$code" = 3 ] && ! grep -Eq '"verdict": "incomparable"|"not_run": true' "$out/comparison.json"; then
            code=0
          fi
          exit "$code"
