"""`detection`."""

from pathlib import Path
from typing import Any

import click
import polars as pl

import polars_eval as pe
from polars_eval.cli import flags
from polars_eval.cli.gate import Gate
from polars_eval.cli.inputs import given, refuse_overwriting, slicings
from polars_eval.cli.output import Output
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import progress

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _with_class_names(result: pl.DataFrame, categories: pl.DataFrame) -> pl.DataFrame:
    if "name" not in categories.columns:
        return result
    names = {str(category): name for category, name in categories.select("id", "name").rows()}
    name = pl.col("class").cast(pl.String).replace_strict(names, default=None).alias("class_name")
    return result.insert_column(result.columns.index("class") + 1, name)


@click.command()
@click.argument("truths", type=_FILE)
@click.argument("detections", type=_FILE)
@flags.by
@flags.per_class
@click.option("--protocol", type=click.Choice(["coco", "voc", "voc11"]), help="coco unless given.")
@flags.many("--iou-threshold", "iou_thresholds", type=float, metavar="X", help="Repeat for several.")
@flags.many("--max-detections", type=int, metavar="N", help="For each image and class. Repeat for several.")
@flags.gate
@flags.output
def detection(truths: Path, detections: Path, gate: Gate, output: Output, by: Any, **options: Any) -> Status:
    """AP and AR from a COCO truth file and a COCO results file.

    --by names fields of the truth file's images. AP has no interval, so a limit on it needs --use value.

    \b
    Examples:
      polars-eval detection instances.json results.json --per-class
      polars-eval detection instances.json results.json --at-least AP50=0.6 --use value
    """
    gate.require_value(gate.metrics)
    refuse_overwriting([truths, detections])
    with progress("Matching boxes"):
        result = pe.detection.evaluate(
            pe.detection.read_coco(truths),
            pe.detection.read_coco(detections),
            box_format="xywh",
            images=pe.detection.read_coco_images(truths),
            by=slicings(by),
            **given(**options),
        )
    if options["per_class"]:
        result = _with_class_names(result, pe.detection.read_coco_categories(truths))
    output.write(judged := gate.judge(result))
    return gate.conclude(judged)
