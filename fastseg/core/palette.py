"""The colour that a structure has everywhere: in files, plots, the report and the viewer."""

import colorsys

GOLDEN_RATIO = 0.618034


def colour(value: int) -> tuple[float, float, float]:
    """The colour of a structure.

    Parameters
    ----------
    value : int
        The structure's value in label maps. Steps of the golden ratio keep the hues of near values far apart.

    Returns
    -------
    tuple of float
        Red, green and blue, from 0 to 1.
    """
    return colorsys.hsv_to_rgb((value - 1) * GOLDEN_RATIO % 1, 0.7, 0.95)


def hex_colour(value: int) -> str:
    """`colour`, written as ``#rrggbb``."""
    return "#" + bytes(round(255 * part) for part in colour(value)).hex()
