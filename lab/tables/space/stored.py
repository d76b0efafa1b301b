"""What all records of a model file's header share: impossible fields are refused."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field


class Stored(BaseModel, frozen=True, allow_inf_nan=False):
    """A record that cannot change, and whose numbers are finite."""


def require(holds: bool, fault: str) -> None:
    """For validators: pydantic adds the field's place to the `fault`."""
    if not holds:
        raise ValueError(fault)


def _ascending(numbers: Sequence[float]) -> Sequence[float]:
    require(all(a <= b for a, b in pairwise(numbers)), "its numbers are out of order")
    return numbers


Ascending = Annotated[tuple[float, ...], AfterValidator(_ascending)]
Share = Annotated[float, Field(ge=0, le=1)]
