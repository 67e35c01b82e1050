"""The speed sweep leaves out no public function, and ends even if a call does not."""

import inspect

import pytest

import polars_eval as pe
from benchmarks import sweep

TABLES = {"frame", "reference", "qrels", "run", "truths", "detections", "path", "folder", "images"}


def test_only_functions_that_read_no_rows_are_left_out():
    public = sweep.public_functions()
    assert set(public) == set(sweep.FUNCTIONS) | sweep.NOT_TIMED
    for name in sweep.NOT_TIMED - {"plot.boxes"}:
        first = list(inspect.signature(public[name]).parameters)[:1]
        assert not {*TABLES, *sweep.RESULTS, "y_true"}.intersection(first), name


@pytest.mark.parametrize("name", sweep.FUNCTIONS)
def test_every_required_parameter_gets_a_value(name):
    function, arguments = sweep.FUNCTIONS[name], sweep.arguments_of(name)
    parameters = inspect.signature(function).parameters
    assert set(sweep.required(function)) - {*TABLES, *sweep.RESULTS} <= set(arguments) <= set(parameters)
    first = next(iter(parameters))
    assert first in {"frame", "qrels", "truths", *sweep.RESULTS, *sweep.ARGUMENTS} or name in sweep.READERS


def test_a_call_past_the_limit_is_stopped():
    case = sweep.Case("evaluate", "eager", "plain")
    assert sweep.sweep([case], rows=1000, seed=0, limit=0) == {case: "stopped after 0 s"}


def test_a_profile_names_the_module_that_is_running():
    seen = []

    def loss(row):
        seen.extend(sweep.running_modules())
        return row.y_true

    pe.mean_metric("loss", loss, direction="lower")
    assert set(seen) == {"metrics/rows/row_functions"}
    assert sweep.running_modules() == ["the caller's query"]
