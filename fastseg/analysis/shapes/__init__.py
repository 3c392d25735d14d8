"""Shape statistics: surfaces with the same vertices in every case, their scores, and comparing two groups."""

from fastseg.analysis.shapes.comparison import Comparison, compare_shapes
from fastseg.analysis.shapes.study import ShapeStudy, shapes

__all__ = ["Comparison", "ShapeStudy", "compare_shapes", "shapes"]
