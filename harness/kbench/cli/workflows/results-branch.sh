#!/usr/bin/env bash
# Keeps the nightly results folder on a branch of its own, which never expires as artifacts do.
#   nightly-branch.sh restore FOLDER [PATH...]   from the branch as it was last fetched
#   nightly-branch.sh save FOLDER MESSAGE        commits and pushes; never deletes a file
# `kbench new --ci github` puts the two functions into the workflow that it writes.
set -euo pipefail

restore() (
    folder=$1
    shift
    mkdir -p "$folder"
    # A first night has no branch, and a failed first night may lack some of the paths.
    tip=$(git rev-parse --verify --quiet refs/remotes/origin/nightly-results) || exit 0
    for path in "${@:-.}"; do
        if [ -n "$(git ls-tree "$tip" -- "$path")" ]; then
            git archive "$tip" -- "$path" | tar -x -C "$folder"
        fi
    done
)

save() (
    mkdir -p "$1"
    tip=$(git rev-parse --verify --quiet refs/remotes/origin/nightly-results || true)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    git_dir=$(git rev-parse --absolute-git-dir)
    export GIT_INDEX_FILE=$scratch/index # The checkout's own index stays as it is.
    git read-tree "${tip:---empty}"
    git -C "$1" --git-dir="$git_dir" --work-tree=. add --force --ignore-removal -- . ':!.*'
    commit=$(git -c user.name=nightly -c user.email=nightly@example.invalid \
        commit-tree ${tip:+-p "$tip"} -m "$2" "$(git write-tree)")
    git push --quiet origin "$commit:refs/heads/nightly-results"
)

case ${1:?restore or save} in
restore) restore "${2:?the results folder}" "${@:3}" ;;
save) save "${2:?the results folder}" "${3:?a commit message}" ;;
*)
    echo "error: the action is restore or save, not $1" >&2
    exit 2
    ;;
esac
