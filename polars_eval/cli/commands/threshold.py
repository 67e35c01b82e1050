"""The `threshold` command."""

from typing import Any

import click

import polars_eval as pe
from polars_eval.cli import flags
from polars_eval.cli.inputs import Input, collected, given
from polars_eval.cli.output import Output
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import warn

_rules = flags.together(
    click.option(
        "--min-tpr", type=float, metavar="X", help="The highest threshold with a TPR of at least X."
    ),
    click.option("--max-fpr", type=float, metavar="X", help="The highest TPR with an FPR of at most X."),
    click.option(
        "--confidence", type=float, metavar="X", help="Meet --min-tpr or --max-fpr with this confidence."
    ),
    click.option("--maximize", metavar="NAME", help="The highest value of a count metric, such as f1."),
    click.option("--minimize", metavar="NAME", help="The lowest value of a count metric."),
    click.option(
        "--min-cost", type=(float, float), metavar="FP FN", help="The lowest total cost of the errors."
    ),
    click.option("--closest-to-perfect", is_flag=True, help="The point nearest to FPR 0 and TPR 1."),
    click.option("--knee", is_flag=True, help="Where the slope of the ROC curve passes 1."),
)
_task = click.option(
    "--task", type=click.Choice(["multilabel"]), help="Read 0/1 indicators as multilabel, not as one-hot."
)


def _rule(chosen: dict[str, Any], confidence: float | None) -> Any:
    """The rule in `pe.rules` with the name of the flag that was given, or None if there is no such flag."""
    if len(chosen) > 1:
        raise click.UsageError(f"Give one rule, not --{' and --'.join(chosen).replace('_', '-')}")
    if confidence is not None and not {"min_tpr", "max_fpr"} & set(chosen):
        raise click.UsageError("--confidence goes with --min-tpr or --max-fpr.")
    if not chosen:
        return None
    [(name, value)] = chosen.items()
    if name == "min_cost":
        return pe.rules.min_cost(fp=value[0], fn=value[1])
    rule = getattr(pe.rules, name)
    return rule() if value is True else rule(value, **given(confidence=confidence))


@click.command()
@flags.table(
    flags.truth,
    flags.score,
    flags.class_scores,
    flags.pos_label,
    flags.labels,
    flags.weight,
    flags.design,
    options=flags.together(_rules, flags.metrics, flags.by, _task, flags.weight_kind),
)
@flags.output
def threshold(
    table: Input,
    output: Output,
    metrics: Any,
    confidence: Any,
    task: Any,
    weight_kind: Any,
    **rules: Any,
) -> Status:
    """Choose a threshold by a rule, or list them all.

    Choose on validation data, and evaluate on other rows.

    \b
    Examples:
      polars-eval threshold validation.csv --truth label --score score --min-tpr 0.9
      polars-eval threshold validation.csv --truth label --score score --maximize f1 --by region
      polars-eval threshold validation.csv --truth label --score score -o curve.csv
    """
    rule = _rule(given(**rules), confidence)
    with table.opened() as (frame, columns):
        options = given(metrics=metrics, task=task, weight_kind=weight_kind)
        curve = pe.threshold_table(frame, **columns, by=table.slices.argument, **options)
        result = collected(curve if rule is None else pe.choose_threshold(curve, rule))
    if unmet := result["threshold"].null_count():
        warn(
            f"no threshold meets the rule in {unmet} of {result.height} rows, which are left empty; relax it"
        )
    output.write(result)
    return Status.FINE
