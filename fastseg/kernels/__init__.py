"""Numba functions: arrays in, arrays out, no checks. Callers validate first."""
