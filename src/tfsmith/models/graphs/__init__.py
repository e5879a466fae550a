"""Reads what a TensorFlow graph does: its nodes, its state and the kernels that it needs."""
