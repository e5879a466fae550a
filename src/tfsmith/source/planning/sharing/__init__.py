"""Points Bazel at caches, mirrors and remote workers."""
