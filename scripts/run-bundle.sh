#!/usr/bin/env bash
# The `run` of a GPU bundle. It needs a Python with torch, and no network.
set -euo pipefail

usage="usage: [PYTHON=python3] $0 self-test|tests|benchmarks|kbench [ARGUMENT...]"
job=${1:-}
case $job in
self-test | tests | benchmarks | kbench) shift ;;
*) echo "$usage" >&2 && exit 2 ;;
esac
fail() { echo "error: $1" >&2 && exit 3; }

bundle=$(cd "$(dirname "$0")" && pwd)
python=$(command -v "${PYTHON:-python3}") || fail "there is no ${PYTHON:-python3}; set PYTHON"
python=$(realpath --no-symlinks "$python")
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
list=$bundle/wheels/python-$version.txt
[ -f "$list" ] || fail "this bundle has no wheels for Python $version; build it with --python $version"
"$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' ||
    fail "$python has no torch; set PYTHON to one that has"

# The wheels go into the bundle, so that the machine's own packages stay as they are.
site=$bundle/site-$version
if [ ! -d "$site" ]; then
    [ -w "$bundle" ] || fail "cannot write to $bundle; copy it to a folder of your own"
    partial=$(mktemp -d "$site.XXXXXX")
    mapfile -t wheels <"$list"
    pip=("$bundle"/wheels/pip-*.whl)
    (cd "$bundle/wheels" && "$python" "${pip[0]}/pip" --isolated install --quiet --no-index --no-deps \
        --disable-pip-version-check --root-user-action ignore --target "$partial" \
        kbench_gpu-*.whl "${wheels[@]}")
    mv -T "$partial" "$site" 2>/dev/null || rm -rf "$partial" # another job was quicker
fi
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}

case $job in
self-test) exec "$python" -m kbench doctor --self-test "$@" ;;
kbench) exec "$python" -m kbench "$@" ;;
benchmarks) cd "$bundle" && exec "$python" -m benchmarks.gpu "$@" ;;
esac

cd "$bundle"
# Every test would skip, and that must not look like a pass.
if [[ " $* " != *" --collect-only "* ]]; then
    "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || fail "torch sees no GPU"
fi
# The other files import libraries that only the tests without a GPU need.
mapfile -t files < <(grep -rl --include='test_*.py' 'mark\.gpu' tests | sort)
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec "$python" -m pytest -m gpu "${files[@]}" "$@"
