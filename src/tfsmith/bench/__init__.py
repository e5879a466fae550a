"""Times one TensorFlow against another."""
