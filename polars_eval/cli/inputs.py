"""From files and column flags to the arguments of a library call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import polars as pl

import polars_eval as pe
from polars_eval.cli.cautions import check_rows, warn_of_dropped
from polars_eval.cli.slice_flags import SliceFlags, keys_of
from polars_eval.cli.terminal import progress
from polars_eval.core.columns import column_named
from polars_eval.core.errors import listed
from polars_eval.core.guards import plain_errors
from polars_eval.core.labels import is_text
from polars_eval.core.problems import Problem, arg
from polars_eval.inputs.class_scores import number_dtype
from polars_eval.io.tables import scan_table
from polars_eval.io.tables.input_files import InputFile, explain_read_errors, find_sources
from polars_eval.io.tables.names import normalized
from polars_eval.io.tables.request import Dialect, Role
from polars_eval.io.tables.tags import refuse_unsplit_tags

# With `--model-per-file`, the column that names each row's model.
_MODEL_OF_FILE = "(file)"


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments whose flags were given, so that the others keep the library's defaults."""
    return {
        name: value
        for name, value in arguments.items()
        if not (value is None or value is False or (isinstance(value, list | tuple) and not value))
    }


def collected(result: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    with plain_errors():
        return result.lazy().collect()


def open_files(arguments: Sequence[str]) -> list[InputFile]:
    """The files that the arguments name. Temporary copies of them last until the command ends."""
    scratch = click.get_current_context().with_resource(TemporaryDirectory(prefix="polars-eval-"))
    sources = find_sources(arguments, Path(scratch))
    refuse_overwriting([source.path for source in sources])
    return sources


@dataclass(frozen=True)
class ColumnFlags:
    """The flags that name columns and their labels. Each field is named after the library's argument."""

    y_true: str | None = None
    y_pred: Sequence[str] = ()
    y_score: Sequence[str] = ()
    class_scores: Sequence[Sequence[str]] = ()
    sample_weight: str | None = None
    cluster: str | None = None
    strata: Sequence[str] = ()
    pos_label: Sequence[str] = ()
    labels: Sequence[str] = ()
    value: Sequence[str] = ()
    proxy: Sequence[str] = ()
    model: str | None = None
    model_per_file: bool = False
    on: Sequence[str] = ()
    folds: Sequence[str] = ()

    def require_enough(self) -> None:
        """Refuse flags that name no model, or no truth where every metric would need one."""
        context = click.get_current_context()
        flags = context.params
        if not (self.y_pred or self.y_score or self.class_scores or self.value):
            either = "--score or --pred" if "y_pred" in flags else "--score"
            hint = " If a column already scores each row, name it with --value." if "value" in flags else ""
            raise click.UsageError(
                f"Name the model's column with {either}, and the truth with --truth.{hint}"
            )
        if self.value and flags.get("split"):
            raise click.UsageError("--split is for the labels in --truth and --pred, and not for --value.")
        works_without_truth = self.y_pred or self.value or flags.get("threshold") is not None
        if self.y_true is None and not works_without_truth and context.command.name != "summarize":
            hint = " For selection rates, pass --threshold instead." if "within" in flags else ""
            raise click.UsageError(f"Name the column of true labels with --truth.{hint}")

    def roles(self, keys: Sequence[str], features: Sequence[str]) -> dict[str, Role]:
        """The role of each column to read. A column that is named twice gets the first of its roles."""
        by_role: dict[Role, Sequence[str | None]] = {
            Role.NUMBER: [*self.y_score, *keys_of(self.class_scores), self.sample_weight],
            Role.OUTCOME: [self.y_true, *self.y_pred, *self.value, *self.proxy],
            Role.FEATURE: features,
            Role.KEY: [*keys, self.model, *self.folds],
            Role.IDENTIFIER: [self.cluster, *self.strata, *self.on],
        }
        roles: dict[str, Role] = {}
        for role, names in by_role.items():
            roles |= {name: role for name in names if name is not None and name not in roles}
        return roles

    def graded(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """`frame`, where a grade such as C or I in a `--value` column is true if `--pos-label` names it."""
        schema = frame.collect_schema()
        names = [name for name in (*self.value, *self.proxy) if is_text(schema[name])]
        if self.pos_label and set(self.value) - set(names):
            raise ValueError("`--pos-label` is for grades in text, but a `--value` has numbers; leave it out")
        if not names:
            return frame
        texts = pl.concat(frame.select(column_named(name).cast(pl.String).alias("grade")) for name in names)
        grades = sorted(texts.drop_nulls().unique().collect()["grade"])
        if not set(self.pos_label) & set(grades):
            raise ValueError(
                f"column `{names[0]}` holds grades in text ({listed(grades)}), but `--value` takes numbers; "
                "name each grade that counts as 1 with `--pos-label`, and the others count as 0"
            )
        return frame.with_columns(column_named(name).cast(pl.String).is_in(self.pos_label) for name in names)

    def arguments(self, schema: pl.Schema) -> dict[str, Any]:
        """The library's arguments for these columns, with labels converted to their column's type."""
        structs = [self._class_scores(names, schema) for names in self.class_scores]
        label_column = self.y_true or next(iter(self.y_pred), "")
        dtype = schema.get(label_column, pl.String())
        if dtype.is_nested():
            # For multilabel data, the labels have the type of the items in a List column.
            lists = (schema[name] for name in (label_column, *self.y_pred) if schema[name] == pl.List)
            dtype = next(map(number_dtype, lists), pl.String())
        # With `--value`, `graded` has applied the positive labels already.
        positive = () if self.value else self.pos_label
        return given(
            y_pred=_one_or_all(self.y_pred),
            y_score=_one_or_all([*self.y_score, *structs]),
            value=_one_or_all(self.value),
            proxy=_one_or_all(self.proxy),
            model=_MODEL_OF_FILE if self.model_per_file else self.model,
            sample_weight=self.sample_weight,
            cluster=self.cluster,
            strata=self.strata,
            on=self.on,
            folds=self.folds,
            pos_label=_one_or_all([label_as(dtype, text, label_column, "--pos-label") for text in positive]),
            labels=[label_as(dtype, text, label_column, "--labels") for text in self.labels],
        ) | {"y_true": self.y_true}

    def _class_scores(self, names: Sequence[str], schema: pl.Schema) -> str | pl.Expr:
        """One model's scores: a column of lists, columns named for classes, or columns in `labels`' order."""
        if len(names) == 1 and schema[names[0]].is_nested():
            return names[0]
        in_order = self.labels and not set(map(normalized, names)) & set(map(normalized, self.labels))
        combine = pl.concat_arr if in_order else pl.struct
        return combine(list(map(column_named, names))).alias(",".join(names))


def _one_or_all(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else list(values)


def label_as(dtype: pl.DataType, text: str, name: str, flag: str) -> Any:
    """A label from the command line, in the type of its column."""
    if dtype == pl.Boolean:
        label = {"true": 1, "1": 1, "false": 0, "0": 0}.get(text.strip().lower())
        kind = "true and false"
    elif dtype.is_numeric():
        label = pl.Series([text.strip().removesuffix(".0")]).cast(pl.Int64, strict=False).item()
        kind = "whole numbers"
    else:
        return text
    if label is None:
        raise ValueError(f"`{flag}` is {text!r}, but the labels in column `{name}` are {kind}; name one")
    return label


@dataclass(frozen=True)
class Input:
    """The files to evaluate, their columns, and how to read them."""

    files: Sequence[str]
    columns: ColumnFlags
    slices: SliceFlags
    dialect: Dialect

    @contextmanager
    def opened(self, features: Sequence[str] = ()) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The rows or their summary, and the column arguments. The block shows that it is computing."""
        with progress("Reading"):
            sources = open_files(self.files)
            frame = self.summary_of(sources)
            arguments = {}
            if frame:
                self._refuse_columns(sources[0])
                warn_of_dropped(*frame._dropped_rows())
            else:
                frame = self._rows(sources, features)
                arguments = self.columns.arguments(frame.collect_schema())
        with progress("Computing"):
            yield frame, arguments

    def summary_of(self, sources: Sequence[InputFile]) -> Any:
        """The sum of the sources if they are summaries, and None if they hold rows."""
        summaries = [source for source in sources if _is_summary(source)]
        if not summaries:
            return None
        if rows := [source for source in sources if source not in summaries]:
            raise ValueError(f"{summaries[0]} is a summary but {rows[0]} holds rows; summarize that one too")
        if self.dialect.where is not None:
            raise ValueError(
                f"{summaries[0]} is a summary, so `--where` has no rows to select; pass it to `summarize`, "
                "or slice with `--by`"
            )
        return pe.read_summary([source.path for source in summaries])._with_keys(self.slices.with_times)

    def _rows(self, sources: Sequence[InputFile], features: Sequence[str]) -> pl.LazyFrame:
        self.columns.require_enough()
        by = self.slices.columns
        roles = self.columns.roles(keys_of(by), features)
        scan = partial(scan_table, wanted=roles, dialect=self.dialect, positive=self.columns.pos_label)
        frame = self._scan_each_model(scan) if self.columns.model_per_file else scan(sources)
        labels = [name for name in (self.columns.y_true, *self.columns.y_pred) if name is not None]
        if not set(labels) & set(self.dialect.text):
            refuse_unsplit_tags(frame, labels, exact_match=_asks_only_for_accuracy())
        frame = self.columns.graded(frame)
        needed = [name for name, role in roles.items() if role in (Role.NUMBER, Role.OUTCOME)]
        # A proxy stands in for a value that is null.
        optional = [*self.columns.value, *self.columns.proxy] if self.columns.proxy else []
        check_rows(frame, [name for name in needed if name not in optional], by)
        return self.slices.with_boolean_members(self.slices.with_times(frame))

    def _scan_each_model(self, scan: Callable[[Sequence[InputFile]], pl.LazyFrame]) -> pl.LazyFrame:
        if self.columns.model is not None or len(self.files) < 2 or "-" in self.files:
            raise click.UsageError(
                "--model-per-file takes two or more named files or folders, and no --model."
            )
        names = _model_names(self.files)
        # An Enum keeps the order of the files, so that the first is the baseline.
        frames = (
            scan(open_files([file])).with_columns(pl.lit(name, pl.Enum(names)).alias(_MODEL_OF_FILE))
            for file, name in zip(self.files, names, strict=True)
        )
        return pl.concat(frames, how="vertical_relaxed")

    def _refuse_columns(self, summary: InputFile) -> None:
        if flags := ", ".join(map(arg, given(**vars(self.columns)))):
            cause = f"{summary} is a summary, which already records its columns"
            raise ValueError(Problem(cause, f"leave out {flags}"))


def _asks_only_for_accuracy() -> bool:
    """Whether the command only compares whole labels, as in an exact match of free text."""
    flags = click.get_current_context().params
    asked = flags.get("metrics") or filter(None, [flags.get("metric")])
    names = {request.name for request in asked}
    limited = {
        name.removesuffix("_difference") for flag in ("at_least", "at_most") for name in flags.get(flag, ())
    }
    return names == {"accuracy"} and limited <= names and not flags.get("per_class")


def _model_names(files: Sequence[str]) -> list[str]:
    """A name for each file's model: the first path component, without extension, that differs for all."""
    parts = ((*path.parent.parts, path.stem if path.is_file() else path.name) for path in map(Path, files))
    for names in (*zip(*parts, strict=False), files):
        if len(set(names)) == len(files):
            return list(names)
    raise click.UsageError("With --model-per-file, name each file once.")


def _is_summary(source: InputFile) -> bool:
    from polars_eval.summary import is_summary_file

    with explain_read_errors(source):
        return source.format == "Parquet" and is_summary_file(source.path)


def refuse_overwriting(inputs: Sequence[Path]) -> None:
    """Refuse a destination that is also read, or that is written twice."""
    taken = {path.resolve() for path in inputs}
    for flag in ("output", "html"):
        if path := click.get_current_context().params.get(flag):
            if path.resolve() in taken:
                raise ValueError(
                    f"`--{flag}` would replace `{path}`, which this run also uses; name another file"
                )
            taken.add(path.resolve())
