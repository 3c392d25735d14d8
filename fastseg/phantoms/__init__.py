"""Seeded synthetic scans, for the demo, the tests and the benchmarks."""
