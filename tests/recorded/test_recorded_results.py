"""Results are the recorded ones. Review an intended change with `python -m tests.recorded --diff`."""

from functools import cache

import pytest

from tests.recorded import recording
from tests.recorded.calls import FAMILIES
from tests.recorded.differences import differences

recorded = cache(recording.read)


def failures(expected, found):
    return [change for change in differences(expected, found) if not change.is_simulation_error]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_call_was_recorded(family):
    assert list(recorded(family)) == list(FAMILIES[family])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "call"), [(family, call) for family in FAMILIES for call in FAMILIES[family]]
)
def test_the_result_is_the_recorded_one(family, call):
    assert failures(recorded(family)[call], recording.outcome_of(FAMILIES[family][call])) == []


@pytest.mark.parametrize(
    ("method", "change", "is_accepted"),
    [
        ("wilson", {"low": 0.4000001}, True),
        ("wilson", {"low": 0.39999}, False),
        ("dirichlet", {"low": 0.39}, True),
        ("dirichlet, weighted", {"low": 0.39}, True),
        ("dirichlet", {"low": 0.37}, False),
        ("dirichlet", {"low": None}, False),
        ("dirichlet", {"high": float("nan")}, False),
        ("dirichlet", {"value": 0.50001}, False),
    ],
)
def test_only_resampled_bounds_may_move(method, change, is_accepted):
    row = {"value": 0.5, "low": 0.4, "high": 0.6, "interval_method": method}
    old, new = ({"columns": {name: [cell] for name, cell in each.items()}} for each in (row, row | change))
    assert (failures(old, new) == []) == is_accepted
