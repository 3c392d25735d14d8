"""From masks to numbers: volumes, intensities, diameters, and their change between two scans."""

from fastseg.analysis.measurement.structures import Measurement, Measurements, measure

__all__ = ["Measurement", "Measurements", "measure"]
