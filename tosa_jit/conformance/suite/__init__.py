"""Reads test folders and case files, runs them on an executor and judges the results."""
