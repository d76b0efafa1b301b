import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import read_table
from lab.tables.space.analysis import Analysis
from lab.tables.space.attributes import Attributes
from lab.tables.space.coordinates import CoordinateMap

PAY = {"east": 30_000, "north": 90_000, "south": 50_000, "moon": 70_000}
COUNT, ROWS = 150, 12


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    region = np.array(["east", "north", "south"] * 49 + ["east", "moon", "moon"])
    salary = (np.vectorize(PAY.get)(region) + 5000 * rng.normal(size=COUNT)).round()
    return pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(COUNT)],
            "region": region,
            "coast": np.where(region == "south", "yes", "no"),
            "badge": [f"b{number // 3}" for number in range(COUNT)],
            "insured": 1 * (rng.random(COUNT) < np.where(region == "east", 0.1, 0.9)),
            "salary": salary,
            "rent": (salary / 40 + 100 * rng.normal(size=COUNT)).round(),
        }
    )


@pytest.fixture(scope="module")
def analysis(people):
    rows = people.loc[people.index.repeat(ROWS)].assign(step=np.tile(np.arange(ROWS), COUNT))
    steps = np.random.default_rng(1).normal(size=(COUNT, ROWS)).cumsum(axis=1).ravel()
    mood = np.random.default_rng(2).choice(["calm", "busy"], len(rows))
    return Analysis(read_table(rows.assign(savings=rows["salary"] / 100 + steps, mood=mood)))


@pytest.fixture(scope="module")
def attributes(analysis):
    return Attributes.model_validate_json(Attributes.fit(analysis).model_dump_json())


def draw(attributes, analysis, given=None):
    """The first row of 3,000 paths, put together as a model does it."""
    rng, space = np.random.default_rng(0), CoordinateMap.of(analysis)
    values = attributes.draw(3000, rng, given)
    start = space.draw_start(3000, rng, {}, attributes.origins(values))
    rows = space.to_values([np.zeros((3000, 1))] * len(space.summed), start, rng)[:, 0]
    return pd.DataFrame(rows, columns=space.names).assign(**attributes.labels(values))


def test_attributes_are_drawn_jointly(attributes, analysis, people):
    made = draw(attributes, analysis)
    assert made["region"].value_counts(normalize=True).tolist() == pytest.approx(
        [1 / 3] * 3, abs=0.04
    )
    assert ((made["coast"] == "yes") == (made["region"] == "south")).mean() > 0.98
    by_region = made.groupby("region")
    assert by_region["salary"].median().tolist() == pytest.approx([30e3, 90e3, 50e3], rel=0.1)
    real = people.groupby("region")["insured"].mean().drop("moon")
    assert by_region["insured"].mean().tolist() == pytest.approx(real.tolist(), abs=0.06)
    assert made[["rent", "savings"]].corrwith(made["salary"]).min() > 0.9


def test_nothing_private_is_stored_or_drawn(attributes, analysis, people):
    text, made = attributes.model_dump_json(), draw(attributes, analysis)
    assert not any(word in text for word in ("moon", "badge", "b17", "p17"))
    assert not made["salary"].isin(people["salary"]).any()
    assert analysis.varying_labels == {"mood": ("busy", "calm")}
    lines = analysis.describe()
    assert "badge: left out, as too few series share any of its labels." in lines
    assert any(line.startswith("region: a label of each series, less 1 of its 4") for line in lines)


def test_what_is_not_given_follows_what_is(attributes, analysis):
    north = draw(attributes, analysis, {"region": "north", "insured": "0"})
    assert (north["region"] == "north").all()
    assert (north["insured"] == 0).all()
    assert north["salary"].median() == pytest.approx(90_000, rel=0.05)
    poor = draw(attributes, analysis, {"salary": 28_123})
    assert (poor["salary"] == 28_123).all()
    assert (poor["region"] == "east").mean() > 0.9
    assert poor["rent"].median() == pytest.approx(700, rel=0.15)


def test_real_and_drawn_series_are_encoded_alike(attributes, analysis):
    real = attributes.encode(attributes.of(analysis.table))
    made = attributes.encode(attributes.draw(3000, np.random.default_rng(0)))
    assert real.shape == (COUNT, attributes.width)
    np.testing.assert_allclose(np.cov(made.T), np.cov(real.T), atol=0.1)
    assert not attributes.encode(attributes.of(read_table(np.arange(9.0)))).any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"region": "moon"}, "It knows east, north, south"),
        ({"savings": 3}, "They are region, coast, insured, salary, rent"),
        ({"salary": "high"}, "must be a number"),
        (["north"], "must map names"),
    ],
)
def test_a_bad_given_is_refused(attributes, given, message):
    with pytest.raises(InputError, match=message):
        attributes.draw(1, np.random.default_rng(0), given)


def test_a_table_without_attributes_has_an_empty_encoding():
    attributes = Attributes.fit(Analysis(read_table(np.random.default_rng(0).normal(size=50))))
    assert attributes.encode(attributes.draw(4, np.random.default_rng(0))).shape == (4, 0)
