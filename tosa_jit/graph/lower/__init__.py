"""Turns a graph into a plan. Each operator has a function here, registered with `context.lowers`. None knows a CPU."""
