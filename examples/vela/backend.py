"""Arm's Vela compiler, as a backend: `--command examples/vela/backend.py:run`.

It needs the `vela` command of `pip install ethos-u-vela`. Vela runs nothing, so this tests only that it compiles each
graph. Put your simulator or board in the place of `tosa_jit.execute` to test the results too.
"""

import subprocess
import sys

import tosa_jit


def run(model, inputs):
    command = ["vela", model, "--accelerator-config=ethos-u85-256", "--output-dir", model.parent]
    status = subprocess.run(command).returncode
    if status:
        sys.exit(status if status > 0 else 128 - status)  # a death by a signal is a crash, as a shell reports it
    return tosa_jit.execute(model, inputs, threads=1)
