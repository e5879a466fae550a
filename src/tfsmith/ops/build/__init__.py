"""Compiles and links an op library, and knows when that is needed again."""
