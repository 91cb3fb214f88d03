"""Rewrites and analyses of a checked, static graph. They never change the graph that they are given."""
