"""TensorFlow Lite models: converting them, and checking them against an interpreter."""
