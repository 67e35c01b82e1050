"""Click callbacks that parse the values of flags."""

import csv
import json
import math
import re
from collections.abc import Iterable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, get_args

import click
import polars as pl

import polars_eval as pe
from polars_eval.core.windows import Rolling
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import MetricRequest


def _number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise click.BadParameter(f"{text!r} is not a number; write it like 0.85")
    return value


def _names(text: str) -> list[str]:
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    if not (names and all(names)):
        raise click.BadParameter(f"{text!r} lacks a name; write names with commas between them")
    return names


def pairs(texts: Iterable[str], example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.rpartition("="))
        if not name:
            raise click.BadParameter(f"{text!r} lacks a name or its `=`; write it like {example}")
        if name in found:
            raise click.BadParameter(f"{name!r} is given twice; give it once")
        found[name] = value
    return found


def name_lists(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[list[str]]:
    """`--by a --by a,b` as [[a], [a, b]]. A name that holds a comma goes in double quotes."""
    return [_names(text) for text in texts]


def names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(name for text in texts for name in _names(text)))


def named_numbers(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    return {name: _number(value) for name, value in pairs(texts, "recall=0.9").items()}


def thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> Any:
    """One number for every model, or MODEL=X for each."""
    if len(texts) == 1 and "=" not in texts[0]:
        return _number(texts[0])
    example = "`--threshold 0.5` once, or `--threshold old=0.5 --threshold new=0.4`"
    return {model: _number(value) for model, value in pairs(texts, example).items()} or None


def metrics(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[MetricRequest]:
    """Each text is a comma-separated list of names, or one metric with options: NAME:OPTION=VALUE,..."""
    chosen: list[MetricRequest] = []
    for text in texts:
        name, colon, rest = text.partition(":")
        # A comma between brackets is quoted, since it belongs to a value such as `bounds=[1,5]`.
        rest = re.sub(r"(\w+\s*=\s*)[\[(]([^\])]*)[\])]", r'"\1[\2]"', rest)
        if colon:
            options = pairs(_names(rest), "fbeta:beta=2")
            chosen.append(pe.metric(name, **{option: _literal(value) for option, value in options.items()}))
        else:
            chosen += map(named_metric, _names(text))
    return chosen


def one_metric(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> MetricRequest | None:
    chosen = metrics(context, option, texts)
    if len(chosen) > 1:
        raise click.UsageError("This command uses one metric at a time; give --metric once.")
    return next(iter(chosen), None)


def named_metric(name: str) -> MetricRequest:
    """The metric of this name, where `f1_macro` is `f1` with that average, as in results."""
    plain, _, average = name.rpartition("_")
    return pe.metric(plain, average=average, name=name) if average in get_args(Average) else pe.metric(name)


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in (r"\t", "tab") else text
    if text is not None and (len(text.encode()) != 1 or text in '"\r\n'):
        raise click.BadParameter(f"{text!r} cannot separate values; give one character such as ';', or `tab`")
    return text


def condition(_: click.Context, __: click.Parameter, text: str | None) -> pl.Expr | None:
    try:
        return None if text is None else pl.sql_expr(text)
    except pl.exceptions.PolarsError as error:
        raise click.BadParameter(f"{error}; write an SQL condition such as \"split = 'test'\"") from None


def window(_: click.Context, __: click.Parameter, text: str | None) -> Rolling | None:
    if text is None:
        return None
    [(name, period)] = pairs([text], "day=7d").items()
    return pe.rolling(name, period)


def encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        TextIOWrapper(BytesIO(), name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding; try cp1252, latin-1 or utf-16") from None
    return name


def destination(_: click.Context, __: click.Parameter, text: str | None) -> Path | None:
    """A path to write, checked before the work rather than after it."""
    if text is None:
        return None
    path = Path(text)
    if text == "-" or (path.exists() and not path.is_file()):
        raise click.BadParameter(f"{text!r} is not a plain file; name one")
    if not path.resolve().parent.is_dir():
        raise click.BadParameter(f"the folder of {text!r} does not exist; create it first")
    return path
