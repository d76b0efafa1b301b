"""How good a synthetic sample is."""

from lab.scores.report import Report, evaluate
from lab.scores.report.classifier import strict_aucs
from lab.scores.strict import Score, strict_auc

__all__ = ["Report", "Score", "evaluate", "strict_auc", "strict_aucs"]
