"""Finds the op libraries that give a model its custom ops."""
