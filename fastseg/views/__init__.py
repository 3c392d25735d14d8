"""Plots, previews and the report."""
