"""The PCF-GAN paper's scores, computed as its authors' code computes them."""

from lab.scores.paper.protocol import EFFORTS, NAMES, Effort, paper_scores
from lab.scores.paper.score import Score, as_metrics, score_table

__all__ = ["EFFORTS", "NAMES", "Effort", "Score", "as_metrics", "paper_scores", "score_table"]
