"""Groups: records that one thread takes a band of rows through, so that what they pass on stays in its cache.

`pipelines` finds the records that can run so, `stages` gives each an axis of rows, and `bands` says which rows a band
needs of each. `choice` splits a pipeline into the groups that pay on this machine. `cutting` makes a group's records
for one band, and `emit` its step.
"""
