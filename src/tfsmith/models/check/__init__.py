"""Decides whether a SavedModel or a frozen graph can run, and where."""
