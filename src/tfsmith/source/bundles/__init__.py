"""Bundles: one file with all that a build downloads, for a machine that has no network."""
