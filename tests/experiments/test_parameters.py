"""Each of a notebook's own parameters reaches its experiment, or is refused."""

import ast
from types import ModuleType

import nbformat
import numpy as np
import pytest
import torch

import lab
from lab.errors import InputError
from lab.experiments.heston import HestonParameters
from lab.experiments.kkl.parameters import ConcentrationParameters, DescentParameters
from lab.experiments.kkl.race import RaceParameters
from lab.experiments.notebook import Parameters, recorded
from lab.experiments.pcfgan import development, fbm, tables
from lab.experiments.pcfgan.ou import OuParameters
from lab.experiments.pcfgan.stocks import StockParameters
from lab.experiments.pcfgan.training import RoughParameters, paper_recipe, use_step
from lab.files import bundled
from lab.gans import Training

OTHER = {
    **{"alpha": 0.3, "lam": 0.3, "bandwidth": 0.7, "step_size": 0.01, "dimension": 2},
    **{"order": 5, "n_maps": 5, "batch": 9, "learning_rate": 0.1, "rate": 0.9},
    **{"recovery_weight": 3, "regularisation_weight": 3, "model": "rgan"},
    **{"mu": 0.5, "theta": 0.5, "sigma": 0.5, "hurst": 0.1, "eta": 0.1},
    **{"kappa": 2, "xi": 0.3, "rho": 0.2},
    **{"steps": 3, "sample_size": 110, "draws": 3, "pool": 300},
}


def method_of(number, **names):
    """A notebook's imports and its cells that are tagged "method", as a module with `names`."""
    (path,) = bundled("notebooks").glob(f"{number}_*.ipynb")
    module = ModuleType(path.stem)
    vars(module).update(names)
    for cell in nbformat.read(path, as_version=4).cells:
        for node in ast.parse(cell.source).body if cell.cell_type == "code" else ():
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            if is_import or "method" in cell.metadata.get("tags", []):
                exec(ast.unparse(node), vars(module))
    return module


maps, power_study = method_of("01"), method_of("08")
concentration, gaussians, rings, spiral = map(method_of, ["09", "10", "11", "12"])
calibration = method_of("15")


def maps_history(parameters):
    return maps.ascend_maps(parameters, torch.Generator().manual_seed(0)).to_csv()


def power(parameters):
    """The power study, short of its permutations: the first feature vectors that they would get."""

    class Reached(Exception):
        pass

    seen = []

    def note(x, y, size, *_):
        seen.append((x.shape, float(x.sum() + y.sum()), size))
        if len(seen) == 3:
            raise Reached
        return {}

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Reached):
        patch.setattr(fbm, "rates", note)
        power_study.compare_tests(parameters.study.hursts[0], parameters)
    return seen


def calls_to(module, name, experiment, result):
    """What an experiment passes to the expensive function `name`, which is not run."""

    def calls(parameters):
        seen = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, lambda *given: seen.append(given) or result)
            experiment(parameters)
        return [
            [float(one.sum()) if hasattr(one, "shape") else one for one in call] for call in seen
        ]

    return calls


def training_of(number):
    """The recipe and the data of the run that a notebook sets up."""

    def setup(parameters):
        header = method_of(number, parameters=parameters).training.header
        return header.recipe, header.data

    return setup


def flows_of(notebook, experiment):
    """The clouds and the settings of each flow, which is not run."""

    def flows(parameters):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(notebook, "flow_steps", lambda x, y, **named: (x.sum(), y.sum(), named))
            patch.setattr(notebook, "measured", lambda flow, *_: flow)
            return list(experiment(parameters)[1].values())

    return flows


SMALL, FEW = {"steps": 1, "sample_size": 10}, {"sample_size": 100}
EXPERIMENTS = {
    development.DevelopmentParameters(**SMALL): maps_history,
    fbm.FbmParameters(**SMALL, pool=220, order=2, n_maps=1): power,
    ConcentrationParameters(sample_size=50, draws=2): calls_to(
        lab, "kkl", concentration.concentration, 1.0
    ),
    DescentParameters(**SMALL): gaussians.gaussian_descents,
    RaceParameters(): flows_of(rings, rings.three_rings),
    RaceParameters(seed=1): flows_of(spiral, spiral.shape_transfer),
    OuParameters(**FEW): training_of("02"),
    RoughParameters(**FEW): training_of("04"),
    StockParameters(**FEW): training_of("03"),
    HestonParameters(**FEW, steps=2): lambda p: calibration.recover(p)[1]["moments"].to_csv(),
}
SCORING = {"draws", "repeats", "checkpoint", "data"}  # these act after the setup, or download


@pytest.mark.parametrize("base", EXPERIMENTS, ids=lambda base: type(base).__name__)
def test_every_parameter_changes_the_experiment(base):
    names = type(base).model_fields.keys() - Parameters.model_fields.keys() - {"large_draws"}
    names -= SCORING if "checkpoint" in names else set()
    run = EXPERIMENTS[base]
    usual = run(base)
    assert run(base) == usual
    assert [n for n in names if run(base.model_copy(update={n: OTHER[n]})) == usual] == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "rgan", "order": 4}, "no use for `order`"),
        ({"model": "no_recovery", "recovery_weight": 4}, "takes no `recovery_weight`"),
        ({"sample_size": 700}, "605 windows, fewer than 700"),
        ({"learning_rate": np.inf}, "`learning_rate`.*finite"),
    ],
)
def test_a_parameter_that_could_not_act_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        training_of("03")(StockParameters.from_notebook(given))


@pytest.mark.parametrize("number", ["02", "03", "04", "05", "06"])
def test_a_notebooks_training_step_is_the_labs_to_the_last_bit(number):
    (path,) = bundled("notebooks").glob(f"{number}_*.ipynb")
    cells = nbformat.read(path, as_version=4).cells
    (source,) = (cell.source for cell in cells if cell.source.startswith("def train_step"))
    exec(source, notebook := {"torch": torch})
    recipe = paper_recipe("sample", "no_embedding" if number == "02" else "pcfgan")
    windows = np.random.default_rng(0).random((20, 6, 2))
    own, usual, idle = (
        Training(windows, recipe=recipe, steps=3, batch=8, order=3, device="cpu") for _ in range(3)
    )
    use_step(own, notebook["train_step"])
    use_step(idle, lambda gan, _: (torch.zeros(()),) * len(gan.losses))
    own, usual, idle = (run.run(progress=False).tensors for run in (own, usual, idle))
    torch.testing.assert_close(own, usual, rtol=0, atol=0)
    assert not idle["history"].any()


def test_a_varied_flow_is_not_labelled_as_the_papers():
    methods = {"KKL, paper": {"divergence": "kkl"}, "MMD, paper": {"divergence": "mmd"}}
    assert RaceParameters(alpha=0.2).applied_to(methods) == {
        "KKL, varied": {"divergence": "kkl", "alpha": 0.2},
        "MMD, paper": {"divergence": "mmd"},
    }


def test_a_varied_record_gets_a_row_of_its_own(monkeypatch):
    (usual,) = [r for r in recorded("05_air_quality_pcfgan") if r.parameters["model"] == "pcfgan"]
    varied = usual.model_copy(update={"parameters": usual.parameters | {"order": 4}})
    monkeypatch.setattr(tables, "recorded", lambda _: [usual, varied])
    rows = tables.recorded_table(tables.RECONSTRUCTION, ["pcfgan"], ["air"]).index
    assert list(rows.get_level_values("model")) == ["PCF-GAN", "PCF-GAN, order=4"]


def test_the_seeds_of_a_model_share_a_row(monkeypatch):
    (usual,) = [r for r in recorded("05_air_quality_pcfgan") if r.parameters["model"] == "pcfgan"]

    def run(seed, **metrics):
        changes = {"parameters": usual.parameters | {"seed": seed}}
        return usual.model_copy(update=changes | {"metrics": usual.metrics | metrics})

    runs = [run(seed, discriminative=score) for seed, score in enumerate([0.1, 0.2, 0.3])]
    monkeypatch.setattr(tables, "recorded", lambda _: [*runs, run(0, steps=50)])
    table = tables.recorded_table({"discriminative": "score"}, ["pcfgan"], ["air"]).score["air"]
    assert table["PCF-GAN", "3", "10,000"] == "0.200 ± 0.100"
    assert ("PCF-GAN, cut to 50 of 20,000 steps", "1", "10,000") in table


def test_a_varied_record_is_drawn_too(monkeypatch):
    (usual,) = [r for r in recorded("05_air_quality_pcfgan") if r.parameters["model"] == "pcfgan"]
    varied = usual.model_copy(update={"parameters": usual.parameters | {"order": 4}})
    monkeypatch.setattr(tables, "recorded", lambda _: [usual, varied])
    monkeypatch.setattr(tables, "is_cached", lambda _: False)
    columns = [title.text for title in next(tables.recorded_figures()).layout.annotations]
    assert columns == ["PCF-GAN", "PCF-GAN, order=4"]


def test_the_simulated_returns_have_hestons_moments():
    """Notebook 15 fits its simulator to its own paths, which a wrong simulator would pass too."""
    kappa, theta, xi, rho = truth = np.array([6, 0.09, 0.6, -0.7])
    torch.manual_seed(0)
    returns = calibration.heston(40_000, *torch.tensor(truth)).numpy() * 252**0.5
    excess = returns**2 - theta
    assert np.mean(returns**2) == pytest.approx(theta, rel=0.01)
    for lag in (1, 20):
        decay = np.exp(-kappa * lag / 252)
        clustering, leverage = ((x[:, :-lag] * excess[:, lag:]).mean() for x in (excess, returns))
        # These are the limits for short steps. A step of a day adds about 2 kappa / 252, or 5%.
        assert clustering == pytest.approx(theta * xi**2 / (2 * kappa) * decay, rel=0.08)
        assert leverage == pytest.approx(rho * xi * theta / 252**0.5 * decay, rel=0.08)
