#!/bin/bash
# Runs compare.py on emulated CPUs. Needs x86-64 Debian with qemu-user, and the project's environment on PATH.
#
#   qemu.sh nehalem        x86-64 without AVX, FMA or F16C: portable
#   qemu.sh max            Arm with int8 matrices: i8mm
#   qemu.sh neoverse-n1    Arm with the dot product: neon
#   qemu.sh cortex-a53     Arm without it: portable
#
# For Arm, Debian's arm64 Python and the aarch64 wheels of our dependencies, at the versions that are installed
# here, are unpacked once into $ARM64_ROOT. Nothing is installed on the system.
set -euo pipefail
cpu=${1:?name a CPU: nehalem, max, neoverse-n1 or cortex-a53}
compare=$(dirname "$0")/compare.py

if [ "$cpu" = nehalem ]; then
    exec python "$compare" qemu-x86_64 -cpu Nehalem "$(command -v python)"
fi

root=${ARM64_ROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/tosa_jit-arm64}
if [ ! -e "$root/ready" ]; then
    mkdir -p "$root"/apt/{lists,archives}/partial
    touch "$root/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State::Lists="$root/apt/lists" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt")
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
    for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
    version=$(readlink "$root/usr/bin/python3")
    python -m pip list --format=freeze | grep -iE '^(flatbuffers|llvmlite|ml.dtypes|numba|numpy)==' > "$root/pins.txt"
    python -m pip install -q --target "$root/site" --only-binary=:all: --python-version "${version#python}" \
        --platform=manylinux{_2_28,_2_27,2014}_aarch64 -r "$root/pins.txt"
    touch "$root/ready"
fi
exec python "$compare" qemu-aarch64 -cpu "$cpu" -L "$root" \
    -E PYTHONHOME="$root/usr" -E PYTHONPATH="$root/site" "$root/usr/bin/python3"
