"""The `fairness` and `audit` commands."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click

import polars_eval as pe
from polars_eval.cli import flags, values
from polars_eval.cli.gate import Gate
from polars_eval.cli.inputs import Input, collected, given
from polars_eval.cli.output import HTML_FLAG, RATIO_FLAGS, Output
from polars_eval.cli.slice_flags import SliceFlags, keys_of
from polars_eval.cli.status import Status

_groups = flags.repeatable(
    "--by", metavar="COL[,COL]", callback=values.name_lists, help="The groups to compare. Repeatable."
)
_within = flags.name_list(
    "--within",
    metavar="COL",
    help="Compare the groups separately for each value of this column, such as each month.",
)
_favorable = click.option(
    "--favorable",
    type=click.Choice(["positive", "negative"]),
    help="The prediction that is good for a person; negative for a risk score. Default: positive.",
)


_columns = flags.together(flags.predictions, flags.design)
_options = flags.together(
    flags.threshold,
    flags.metrics,
    _groups,
    flags.members,
    _within,
    flags.rolling,
    _favorable,
    flags.task,
    flags.average,
    flags.weight_kind,
    flags.confidence,
)
_audit_options = flags.together(
    flags.name_list(
        "--adjust-for",
        "over",
        help="Give every group the same mix of these legitimate factors.",
    ),
    click.option("--kind", type=click.Choice(["ratio", "difference"]), default="ratio", show_default=True),
    *RATIO_FLAGS,
)


def _with_window(within: Sequence[str], slices: SliceFlags) -> list[str]:
    """The columns of `--within`, after that of `--rolling`: the groups are compared within each window."""
    return list(dict.fromkeys([*slices.added_window, *within]))


def _sliced(table: Input, *in_each: str) -> tuple[Input, Any]:
    """The input with the columns `in_each` in every slicing, and the library's `by`, without overall rows."""
    if not table.slices.groups:
        raise click.UsageError("Name the groups to compare with --by or --members.")
    slices = replace(table.slices, by=[[*in_each, *names] for names in table.slices.groups])
    by = (
        slices.keys(keys_of(slices.by))
        if len(slices.by) == 1
        else pe.grouping_sets(*map(slices.keys, slices.by))
    )
    return replace(table, slices=slices), by


@click.command()
@flags.table(_columns, options=flags.together(_options, flags.min_size))
@flags.gate
@flags.output
def fairness(table: Input, gate: Gate, output: Output, within: list[str], **options: Any) -> Status:
    """Demographic parity, equalized odds and other gaps between groups.

    \b
    Examples:
      polars-eval fairness test.csv --truth label --score score --threshold 0.5 --by sex --by sex,race
      polars-eval fairness test.csv --truth label --pred pred --by sex --at-least demographic_parity_ratio=0.8
      polars-eval fairness test.csv --truth label --score score --members gay,muslim --metric bpsn_auc
    """
    within = _with_window(within, table.slices)
    table, by = _sliced(table, *within)
    with table.opened() as (frame, columns):
        result = collected(pe.fairness(frame, **columns, by=by, **given(within=within, **options)))
    result = gate.judge(result)
    output.write(result)
    return gate.conclude(result)


@click.command()
@flags.table(_columns, options=flags.together(_options, _audit_options))
@flags.gate
@flags.output
@HTML_FLAG
def audit(
    table: Input,
    gate: Gate,
    output: Output,
    html: Path | None,
    within: list[str],
    over: list[str],
    kind: Any,
    **options: Any,
) -> Status:
    """Each group's rate and impact ratio, as a bias audit publishes them.

    \b
    Examples:
      polars-eval audit hiring.csv --pred selected --by sex --by race --by sex,race --min-share 0.02
      polars-eval audit loans.csv --pred approved --by race --adjust-for income_band --reference white
      polars-eval audit hiring.csv --pred selected --by sex --at-least selection_rate_ratio=0.8 --html a.html
    """
    within = _with_window(within, table.slices)
    if set(over) & {*within, *keys_of(table.slices.groups)}:
        raise click.UsageError(
            "A column in --adjust-for is averaged away, so leave it out of --by and --within."
        )
    table, by = _sliced(table, *within, *over)
    favorable = options.pop("favorable")
    comparison = given(
        reference=options.pop("reference") or "highest",
        min_share=options.pop("min_share"),
        min_size=options.pop("min_size"),
    )
    has_own_metric = options["metrics"] or table.columns.value
    if html and (within or over or kind != "ratio" or has_own_metric):
        raise click.UsageError(
            "The report audits plain impact ratios, so --html does not go with --adjust-for, --within, "
            "--rolling, --kind difference, --metric or --value."
        )
    of_page = given(favorable=favorable or "positive", **options, **comparison) | asdict(gate)
    if not has_own_metric:
        options["metrics"] = "rejection_rate" if favorable == "negative" else "selection_rate"
    elif favorable:
        raise click.UsageError("--favorable chooses the rate, so it does not go with --metric or --value.")
    with table.opened() as (frame, columns):
        rates = collected(pe.evaluate(frame, **columns, by=by, **given(**options)))
        rates = pe.standardize(rates, over) if over else rates
        result = pe.disparities(rates, kind=kind, within=within, all_rows=True, **comparison)
    result = gate.judge(result)
    output.write_with_page(result, html, partial(pe.report, frame, **columns, by=by, **of_page))
    return gate.conclude(result)
