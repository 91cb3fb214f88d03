#!/bin/bash
# Runs a module on Windows Python under Wine. Needs x86-64 Debian with wine and wine64, micromamba, and the
# project's environment on PATH.
#
#   wine.sh pytest tests/formats
#   wine.sh tosa_jit demo
#
# conda-forge's Python and the Windows wheels of our dependencies, at the versions that are installed here, are
# unpacked once into $WINDOWS_ROOT. Nothing is installed on the system.
set -euo pipefail
: "${1:?name a module, such as pytest or tosa_jit}"
cd "$(dirname "$0")/../.."

root=${WINDOWS_ROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/tosa_jit-windows}
export WINEPREFIX="$root/wine" WINEDEBUG=-all
if [ ! -e "$root/ready" ]; then
    version=$(python -c 'import sys; print(*sys.version_info[:2], sep=".")')
    [ -e "$root/python/python.exe" ] ||
        micromamba create -y -q -p "$root/python" --platform win-64 -c conda-forge "python=$version"
    python -m pip list --format=freeze |
        grep -iE '^(dask|distributed|flatbuffers|hypothesis|llvmlite|matplotlib|ml.dtypes|numba|numpy|pytest|rich)==' \
            > "$root/pins.txt"
    python -m pip install -q --target "$root/python/Lib/site-packages" --upgrade --only-binary=:all: \
        --platform=win_amd64 -r "$root/pins.txt" colorama
    # For its version number. PYTHONPATH puts the checkout's code ahead of this copy.
    python -m pip install -q --target "$root/python/Lib/site-packages" --upgrade --no-deps .
    # Dask waits for the clock to stand still, as Windows's does between ticks. Wine's never does.
    find "$root/python/Lib/site-packages" -path '*/distributed/metrics.py' \
        -exec sed -i 's/^if WINDOWS and .*/if False:/' {} +
    wine winecfg -v win10
    touch "$root/ready"
fi

# Wine shows the whole file system as drive Z.
export PYTHONPATH="Z:$PWD" WINEPATH="Z:$root/python;Z:$root/python/Library/bin"
exec wine "$root/python/python.exe" -m "$@"
