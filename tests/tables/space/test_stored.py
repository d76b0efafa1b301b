"""A header whose fields are impossible is refused when it is read."""

import json
from functools import cache

import pytest
from pydantic import ValidationError

from lab.tables.space import ModelSpace
from tests.markets import stock, table, weather


@cache
def header(scaling):
    prices = stock(0, 400)
    frame = prices.join(weather(0, 400).set_index(prices.index))
    return ModelSpace.fit(table(frame), scaling).model_dump_json()


def first(records, kind):
    return next(record for record in records if record["kind"] == kind)


@pytest.mark.parametrize(
    ("scaling", "damage"),
    [
        ("smooth", lambda t: t["warps"][0].update(low=2, high=1)),
        ("smooth", lambda t: t["warps"][0].update(step=-1)),
        ("smooth", lambda t: t["warps"][0].update(levels=[1, 2, 3])),
        ("smooth", lambda t: t["warps"].pop()),
        ("smooth", lambda t: t.update(partners={0: [3, 1]})),
        ("smooth", lambda t: first(t["rules"], "bound").update(low=5, high=1)),
        ("smooth", lambda t: first(t["rules"], "bound").update(channel=99)),
        ("smooth", lambda t: first(t["rules"], "grid").update(step=0)),
        ("smooth", lambda t: first(t["parts"], "multiple")["limits"].reverse()),
        ("smooth", lambda t: first(t["parts"], "multiple").update(rate=2)),
        ("smooth", lambda t: first(t["parts"], "bars").update(high=0)),
        ("smooth", lambda t: first(t["parts"], "bars").update(centre=float("nan"))),
        ("smooth", lambda t: t["parts"].reverse()),
        ("auto", lambda t: t["coordinates"][0]["law"]["values"].reverse()),
        ("auto", lambda t: t["coordinates"][0]["law"]["scores"].pop()),
        ("minmax", lambda t: t.update(spans=[[-span for span in t["spans"][0]]])),
    ],
)
def test_impossible_fields_are_refused(scaling, damage):
    fields = json.loads(header(scaling))
    ModelSpace.model_validate(fields)
    damage(fields["transform"])
    with pytest.raises(ValidationError):
        ModelSpace.model_validate(fields)
