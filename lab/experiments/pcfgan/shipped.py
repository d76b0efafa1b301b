"""The PCF-GANs that come with the lab, each trained for the paper's whole schedule."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from lab.experiments.pcfgan.training import Experiment, GanParameters, measure
from lab.files import bundled
from lab.gans import load
from lab.gans.training.curves import loss_curves

JUDGED_PATHS = 2000


class Shipped:
    """The `model` for a data set, and the `experiment` that has its windows and those held out."""

    def __init__(self, data: str, device: str = "auto") -> None:
        self.model = load(bundled(f"data/checkpoints/{data}.safetensors"), device)
        self.parameters = GanParameters(seed=self.model.header.seed, device=device)
        self.experiment = Experiment(data, "pcfgan", self.parameters)

    def describe(self) -> str:
        header = self.model.header
        return (
            f"Shipped model: PCF-GAN after {header.step:,} steps at the paper's settings, which "
            f"took {header.cpu_seconds / 60:.0f} minutes of processor time."
        )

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
