"""How good is a synthetic sample."""

from lab.scores.report.evaluation import evaluate
from lab.scores.report.report import Report
from lab.scores.strict import Score, strict_auc, strict_aucs

__all__ = ["Report", "Score", "evaluate", "strict_auc", "strict_aucs"]
