"""Graphs and arrays in files: flatbuffers, their JSON form, MLIR text and npy."""
