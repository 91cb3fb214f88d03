"""Plans conformance suites, from options or a config file, and writes them as test folders."""
