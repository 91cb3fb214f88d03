"""Runs Arm's conformance test suite (CTS) on tosa_jit. See cts/README.md."""
