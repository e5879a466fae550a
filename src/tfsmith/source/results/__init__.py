"""What becomes of a finished build: its delivery, its manifest and `--develop`."""
