from pathlib import Path

import numpy as np
import pytest

from lab.experiments.own_data import RESULTS, HeldBack, OwnDataParameters, free_folder
from lab.gans import Training
from lab.tables.reading import read_table

CASES = Path(__file__).parents[1] / "inputs" / "cases"


@pytest.mark.parametrize(
    ("case", "horizon", "fans"),
    [("shop", 50, 1), ("numbered-shops", 15, 5), ("stays", 6, 3), ("trials", 7, 1)],
)
def test_what_happened_is_drawn_beside_the_fan_and_never_trained_on(case, horizon, fans):
    table = read_table(CASES / f"{case}.csv")
    held_back, whole = HeldBack.of(table), {series.name: series for series in table.series}
    assert (held_back.horizon, len(held_back.history.series)) == (horizon, fans)
    learnt = {series.name: len(series.values) for series in held_back.training.series}
    for past in held_back.history.series:
        np.testing.assert_array_equal(past.values, whole[past.name].values[:-horizon])
        assert learnt.get(past.name, 0) <= len(past.values)

    model = Training(held_back.training).model()
    futures = model.sample(20, horizon, seed=0, history=held_back.history)
    outcomes = held_back.outcomes(futures)
    for figure, (name, outcome) in zip(held_back.fans(futures), outcomes.iterrows(), strict=True):
        lines = {line.name: line.y for line in figure.data}
        held = whole[name].values[-horizon - 1 :]
        np.testing.assert_array_equal(lines["what happened"], held[:, -1])
        ends = [lines[line][-1] for line in ("history", "median", "what happened")]
        assert outcome[["last known", "median", "what happened"]].tolist() == ends

    known, first = held_back.scenario(futures), held_back.first_series(futures)
    assert len(first) == 20 * horizon
    then = first.merge(known.drop(columns=held_back.channel))[held_back.channel]
    assert known[held_back.channel].tolist() == [sorted(then)[1]]
    what_if = model.sample(3, horizon, seed=0, history=held_back.history, known=known)
    assert len(what_if.merge(known)) == 3


def test_a_second_run_gets_a_folder_of_its_own(tmp_path):
    assert free_folder(tmp_path) == tmp_path
    (tmp_path / RESULTS[-1]).write_text("earlier")
    assert free_folder(OwnDataParameters(out=str(tmp_path)).out).parent == tmp_path
