"""The colour that a structure has in every file that holds colours."""

import colorsys


def colour(value: int) -> tuple[float, float, float]:
    """Red, green and blue in 0..1. Steps of the golden ratio keep the hues of near values far apart."""
    return colorsys.hsv_to_rgb((value - 1) * 0.618034 % 1, 0.7, 0.95)
