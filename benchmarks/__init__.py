"""Benchmarks of fastseg beside its peers."""
