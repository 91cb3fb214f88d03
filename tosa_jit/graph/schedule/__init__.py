"""Turns a plan into steps for one machine, and steps into a program.

A kernel that has choices keeps three things apart: its candidates, their cost, and the emission of the chosen one.
Whatever must be copied or packed first is written as further records, which are then scheduled like any other.
"""
