"""Says whether an op library will load, and if not, why."""
