"""Learn a 3D segmenter from labelled scans, and apply it on a CPU."""
