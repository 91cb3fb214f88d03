"""The performance suite. See perf/README.md."""
