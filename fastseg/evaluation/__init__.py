"""Scoring masks against reference labels, and methods by cross-validation."""

from fastseg.evaluation.cross_validation import CrossValidation, crossval
from fastseg.evaluation.predictions import evaluate
from fastseg.evaluation.scores import Scores
from fastseg.evaluation.scoring import score_case

__all__ = ["CrossValidation", "Scores", "crossval", "evaluate", "score_case"]
