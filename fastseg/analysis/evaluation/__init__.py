"""Scoring masks against reference labels, and methods by cross-validation."""

from fastseg.analysis.evaluation.cross_validation import CrossValidation, crossval
from fastseg.analysis.evaluation.predictions import evaluate
from fastseg.analysis.evaluation.scores import Scores
from fastseg.analysis.evaluation.scoring import score_case

__all__ = ["CrossValidation", "Scores", "crossval", "evaluate", "score_case"]
