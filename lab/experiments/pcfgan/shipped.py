"""The PCF-GANs that come with the lab, each trained for the paper's whole schedule."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from lab.experiments.pcfgan.training import MODEL_TITLES, Experiment, GanParameters, measure
from lab.files import bundled
from lab.gans import load
from lab.gans.training.curves import loss_curves

JUDGED_PATHS = 2000


class Shipped:
    """The `model` for a data set, and the `experiment` that has its windows and those held out."""

    def __init__(self, data: str, device: str = "auto") -> None:
        self.model = load(bundled(f"data/checkpoints/{data}.safetensors"), device)
        self.parameters = GanParameters(seed=self.model.header.seed, device=device)
        name = "no_embedding" if data == "ou" else "pcfgan"  # as in the paper
        self.experiment = Experiment(data, name, self.parameters)

    def describe(self) -> str:
        title, steps = MODEL_TITLES[self.experiment.model], self.model.header.step
        return f"Shipped model: {title}, after {steps:,} steps at the paper's settings."

    def losses(self) -> go.Figure:
        return loss_curves({"": self.model.history}, "The shipped model's losses")

    def moment_lines(self, shown: Sequence[str]) -> list[str]:
        """For each channel, the real and the generated mean, spread and spread of steps."""
        sides = self.experiment.windows, self.model.sample_array(JUDGED_PATHS, seed=0)
        lines = []
        for name in shown:
            real, fake = (side[..., self.experiment.channels.index(name)] for side in sides)
            lines.append(
                f"{name}, real against generated: mean {real.mean():.2f} and ≈ {fake.mean():.2f}, "
                f"spread {real.std():.2f} and ≈ {fake.std():.2f}, "
                f"spread of steps {np.diff(real).std():.3f} and ≈ {np.diff(fake).std():.3f}"
            )
        return lines

    def scores(self) -> dict[str, float]:
        """The paper's scores and the strict AUC, at the quick profile's effort."""
        return measure(self.experiment, self.model, self.parameters)
