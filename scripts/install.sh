#!/usr/bin/env bash
# Installs this checkout into the given Python, with the torch and the extras that fit the machine.
set -euo pipefail
python=$1
cd "$(dirname "$0")/.."
install() { "$python" -m pip install --quiet --disable-pip-version-check "$@"; }
common=dev,opencl

# Keeps a torch that is there already. The cap is the release that CI tests.
install_torch() {
    local index=${TORCH_INDEX:-${1:+https://download.pytorch.org/whl/$1}}
    "$python" -m pip show --quiet torch 2>/dev/null ||
        install "torch>=2.11,<2.14" ${index:+--index-url "$index"}
}

# Torch imports amdsmi, and fails if that does not match the library. So take ROCm's own copy.
install_amdsmi() {
    local own=${ROCM_PATH:-/opt/rocm}/share/amd_smi copy
    if [ -d "$own" ]; then
        copy=$(mktemp -d) # pip builds in the folder, which is root's
        cp -RL "$own/." "$copy" && install "$copy" || true
        rm -rf "$copy"
    fi
    if ! "$python" -c "import amdsmi" >/dev/null 2>&1; then
        "$python" -m pip uninstall --quiet --yes amdsmi 2>/dev/null
        echo "No working AMD SMI in $own: throttling and other processes will go unnoticed"
    fi
}

# With some releases of AMD SMI, torch counts no GPU on a working card. Kbench asks the runtime, but
# the tests, the benchmarks and the user's own scripts would be misled.
check_device_count() {
    local counted="import sys, torch
sys.exit(torch.cuda.device_count() != torch._C._cuda_getDeviceCount())"
    if ! "$python" -c "$counted" >/dev/null 2>&1 && "$python" -c "import amdsmi" 2>/dev/null; then
        "$python" -m pip uninstall --quiet --yes amdsmi 2>/dev/null
        echo "Removed AMD SMI, which made torch miscount the GPUs: throttling will go unnoticed"
    fi
}

cat >&2 <<EOF
Installing kbench, torch, the kernels' compilers and the test tools for $python.
This takes some minutes and a few gigabytes, and prints little. Later commands do not repeat it.
EOF

# nvidia-smi names the newest CUDA that the driver runs.
cuda=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA \(UMD \)\{0,1\}Version: *\([0-9]*\).*/\2/p' || true)
if [ -n "$cuda" ] && [ "$cuda" -ge 13 ]; then
    echo "NVIDIA GPU: installing for CUDA 13"
    install_torch "" # the build on PyPI
    install -e ".[$common,triton,compile,cuda13]"
elif [ -n "$cuda" ]; then
    echo "NVIDIA GPU: installing for CUDA 12"
    case $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) in
    1[0-9].*) install_torch cu128 ;; # the first with code for Blackwell
    *) install_torch cu126 ;;
    esac
    install -e ".[$common,triton,cuda12]" # `compile` needs CUDA 13's packages
elif [ -e /dev/kfd ]; then
    echo "AMD GPU: installing for ROCm"
    install_torch rocm7.2
    install -e ".[$common,rocm]" # that torch brings its own Triton
    install_amdsmi
    check_device_count
else
    echo "No GPU: installing for the CPU"
    [ -z "${TORCH_INDEX:-}" ] || install torch==2.13.0 --index-url "$TORCH_INDEX"
    install torch==2.13.0 -e ".[$common,triton,compile]"
fi
