"""Where a result goes: standard output, or a file that is replaced whole or not at all."""

import errno
import io
import os
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import polars as pl

from polars_eval.cli.formats import FORMATS
from polars_eval.cli.terminal import progress, say
from polars_eval.cli.values import destination, pairs
from polars_eval.core.files import atomic_write
from polars_eval.metrics.records import METRIC_COLUMNS

if TYPE_CHECKING:
    from polars_eval.reporting import Report

_FORMAT_OF_EXTENSION = {
    ".csv": "csv",
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".parquet": "parquet",
}


def _reference(_context: object, _flag: object, texts: tuple[str, ...]) -> object:
    if len(texts) > 1 or (texts and "=" in texts[0]):
        return pairs(texts, "`--reference sex=male --reference race=white`")
    return texts[0] if texts else None


RATIO_FLAGS = (
    click.option(
        "--reference",
        multiple=True,
        metavar="[COL=]NAME",
        callback=_reference,
        help="highest, lowest, largest, or the group for the audit to compare with. Default: highest.",
    ),
    click.option(
        "--min-share", type=float, metavar="X", help="Give no impact ratio for a smaller share of the rows."
    ),
    click.option("--min-size", type=int, metavar="N", help="Pick no smaller reference. Default: 30."),
)
HTML_FLAG = click.option(
    "--html", metavar="PATH", callback=destination, help="Also write the one-page report."
)
PAGE_FLAGS = (
    HTML_FLAG,
    click.option("--title", metavar="TEXT", help="The report's heading."),
    click.option(
        "--notes", metavar="TEXT", help="Your own text for the report, such as the model's version."
    ),
    click.option(
        "--favorable",
        type=click.Choice(["positive", "negative"]),
        help="For the report's findings, the prediction that is good for a person.",
    ),
    *RATIO_FLAGS,
    click.option(
        "--min-rows",
        type=click.IntRange(0),
        metavar="N",
        help="The report hides the figures of a slice or bin with fewer rows. Default: 5.",
    ),
)


@dataclass(frozen=True)
class Output:
    """The flags `--format` and `--output`."""

    format: str | None
    output: Path | None

    def write_with_page(
        self, result: pl.DataFrame, html: Path | None, report: Callable[[], "Report"]
    ) -> None:
        """Write the result, and the report if `html` is given. The old page stays unless both succeed."""
        with ExitStack() as drafts:
            if html is not None:
                with progress("Writing the report"):
                    report().save(drafts.enter_context(atomic_write(html)))
            self.write(result)

    def explain_difference(self, models: Collection[str]) -> None:
        """Say which of two models is the baseline. The printed table names them only if there are more."""
        if len(models) == 2 and self.format in (None, "table", "markdown"):
            old, new = models
            say(f"Each difference is `{new}` (candidate) minus `{old}` (baseline).")

    def write(self, result: pl.DataFrame) -> None:
        # Each metric's direction and range are for other functions of the library, not for a reader.
        result = result.drop(pl.selectors.by_name(*METRIC_COLUMNS, require_all=False))
        extension = self.output.suffix.lower() if self.output else ""
        chosen = self.format or _FORMAT_OF_EXTENSION.get(extension, "table")
        if self.output is None:
            _print(FORMATS[chosen](result))
            return
        with atomic_write(self.output) as draft:
            if chosen == "parquet":
                result.write_parquet(draft)
            else:
                draft.write_text(FORMATS[chosen](result), encoding="utf-8", newline="")


def _print(text: str) -> None:
    if sys.stdout is None:
        raise OSError(errno.EBADF, os.strerror(errno.EBADF), "standard output")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python would try to write the rest when it exits, and replace the exit status with its own.
        sys.stdout = io.StringIO()
        # If a program such as `head` has closed the pipe, the verdicts still decide the exit status.
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None


@dataclass(frozen=True)
class Page:
    """The flag `--html`, and the flags that apply only to the report."""

    html: Path | None
    title: str | None
    notes: str | None
    favorable: str | None
    reference: object
    min_share: float | None
    min_size: int | None
    min_rows: int | None

    def __post_init__(self) -> None:
        if self.html is None and self.options:
            flag = next(iter(self.options)).replace("_", "-")
            raise click.UsageError(f"--{flag} is for the report; name its file with --html.")

    @property
    def options(self) -> dict[str, Any]:
        return {name: given for name, given in asdict(self).items() if name != "html" and given is not None}
