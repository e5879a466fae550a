"""Chooses the tools of a build, and tells configure and Bazel of them."""
