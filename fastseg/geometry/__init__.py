"""Alignment, principal components, resampling, contours and centre lines."""
