"""Reads C++ text: its tokens, its #if conditions and its includes. Nothing here compiles."""
