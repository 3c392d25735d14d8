"""From masks to numbers: volumes, intensities, diameters, and their change between two scans."""

from fastseg.analysis.measurement.sizes import Measurement, Series
from fastseg.analysis.measurement.structures import Measurements, measure

__all__ = ["Measurement", "Measurements", "Series", "measure"]
