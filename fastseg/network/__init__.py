"""The small convolutional network of both default presets, and its training."""
