"""The tubular active shape model of de Bruijne, van Ginneken, Niessen and Viergever (2003)."""

from fastseg.asm.correction import correct
from fastseg.asm.fitting import fit
from fastseg.asm.model import AsmModel, mode_points
from fastseg.asm.settings import PRESETS, SMALL, Settings
from fastseg.asm.training import train

__all__ = ["PRESETS", "SMALL", "AsmModel", "Settings", "correct", "fit", "mode_points", "train"]
