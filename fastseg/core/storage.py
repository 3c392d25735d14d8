"""Marks that a model's schema puts on its fields, to say how the file stores them."""

from typing import Annotated

import numpy as np

AS_FLOAT16 = "stored as float16"

HalfArray = Annotated[np.ndarray, AS_FLOAT16]
"""A float32 array that the file holds as float16, to three significant digits, in half the space.

Training rebuilds each model from its bytes, so the rounding happens once, before the model is first used. Numbers
below 6e-5 lose further digits. An array with a number beyond 65504 does not fit, and stays float32.
"""
