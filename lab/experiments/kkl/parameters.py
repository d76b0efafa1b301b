"""What a reader may vary in the notebooks on KKL's concentration and on its descent."""

from pydantic import Field, PositiveFloat, PositiveInt

from lab.experiments.notebook import Fraction, Parameters, StepParameters

SIZES = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


class ConcentrationParameters(Parameters):
    """None stands for the paper's setting, or for the profile's size."""

    alpha: Fraction = 0.01  # of Figure 4; the others compare several
    dimension: PositiveInt = 10  # of Figure 1
    bandwidth: PositiveFloat | None = None  # of every figure
    sample_size: int | None = Field(default=None, ge=50)  # the largest
    draws: int | None = Field(default=None, ge=2)
    large_draws: PositiveInt | None = None  # replaces `draws` from 500 points up

    def model_post_init(self, _: object) -> None:
        if self.large_draws and self.sizes[-1] < 500:
            raise ValueError(f"`large_draws` is for 500 points or more, not {self.sizes[-1]}")

    @property
    def sizes(self) -> list[int]:
        largest = self.sample_size or (1000 if self.profile == "paper" else 100)
        return [*(size for size in SIZES if size < largest), largest]

    def draws_at(self, size: int) -> int:
        usual = self.draws or (50 if self.profile == "paper" else 8)
        return self.large_draws if self.large_draws and size >= 500 else usual


class DescentParameters(StepParameters):
    """None stands for the paper's setting."""

    alpha: Fraction = 0.01  # of Figures 7 and 8; Figure 9 compares several
    dimension: PositiveInt = 10  # of Figure 9
    bandwidth: PositiveFloat | None = None
    step_size: PositiveFloat | None = None
    sample_size: int = Field(default=50, ge=2)
