"""The `drift` command."""

from collections.abc import Sequence
from typing import Any

import click

import polars_eval as pe
from polars_eval.cli import flags, values
from polars_eval.cli.gate import Gate
from polars_eval.cli.inputs import Input, collected, given, open_files
from polars_eval.cli.output import Output
from polars_eval.cli.slice_flags import keys_of
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import progress
from polars_eval.io.tables import scan_table
from polars_eval.io.tables.input_files import InputFile
from polars_eval.io.tables.names import MissingColumnError
from polars_eval.io.tables.request import Role


def _names_or_none(context: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    return values.names(context, flag, tuple(filter(None, texts))) if texts else None


def _read(
    table: Input, sources: Sequence[InputFile], roles: dict[str, Role], *, is_reference: bool = False
) -> Any:
    """The rows or their summary. The reference may lack some `--by` columns, which are dropped in turn."""
    try:
        return table.summary_of(sources) or table.slices.with_times(scan_table(sources, roles, table.dialect))
    except MissingColumnError as error:
        if not is_reference or roles.get(error.name) is not Role.KEY:
            raise
        others = {name: role for name, role in roles.items() if name != error.name}
    return _read(table, sources, others, is_reference=True)


@click.command()
@flags.table(
    flags.design,
    options=flags.together(
        flags.repeatable(
            "--reference", required=True, metavar="FILE", help="The rows or summaries to compare with."
        ),
        flags.name_list(
            "--columns",
            "--column",
            "watched",
            required=True,
            metavar="COL,COL",
            help="The features or scores to watch.",
        ),
        flags.by,
        flags.rolling,
        flags.repeatable(
            "--reference-by",
            metavar="COL,COL",
            callback=_names_or_none,
            help="The --by columns that also slice the reference, or '' for none. Default: all that it has.",
        ),
        click.option("--bins", type=int, metavar="N", help="The number of quantile bins. Default: 10."),
        flags.confidence,
    ),
)
@flags.gate
@flags.output
def drift(
    table: Input,
    gate: Gate,
    output: Output,
    reference: Sequence[str],
    watched: list[str],
    reference_by: list[str] | None,
    **options: Any,
) -> Status:
    """How far features or scores have moved from a reference. No true labels are needed.

    The metric is psi, the population stability index.

    \b
    Examples:
      polars-eval drift today.csv --reference training.csv --columns age,income,score --at-most psi=0.25
      polars-eval drift days --reference january.parquet --columns score --rolling day=7d
    """
    cluster = table.columns.cluster
    strata = table.columns.strata
    roles = dict.fromkeys(filter(None, [cluster, *strata]), Role.IDENTIFIER)
    roles |= dict.fromkeys(keys_of(table.slices.columns), Role.KEY) | dict.fromkeys(watched, Role.FEATURE)
    with progress("Reading"):
        current = _read(table, open_files(table.files), roles)
        baseline = _read(table, open_files(reference), roles, is_reference=True)
    with progress("Computing"):
        arguments = given(by=table.slices.argument, cluster=cluster, strata=strata, **options)
        result = collected(
            pe.drift(current, watched, reference=baseline, reference_by=reference_by, **arguments)
        )
    result = gate.judge(result)
    output.write(result)
    return gate.conclude(result)
