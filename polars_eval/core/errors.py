"""The package's errors, and helpers that keep the wording of error messages consistent."""

import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from types import ModuleType

import polars as pl

# What each extra installs. Naming the package works however polars_eval itself was installed.
_PACKAGES = {
    "report": "vl-convert-python",
    "masks": "pycocotools",
    "excel": "fastexcel",
    "delta": "deltalake",
}


class DataError(ValueError, pl.exceptions.InvalidOperationError):
    """The data holds a value that cannot be evaluated, such as a NaN score.

    Inside your own query an expression can only raise Polars' `InvalidOperationError`. This is a kind of
    that error too, so one `except` clause serves expressions and frame functions alike.
    """


class GateError(AssertionError):
    """A checked table did not pass. The message lists the rows at fault, with their values and reasons."""


def listed(values: Iterable[object], most: int = 10) -> str:
    """The first `most` values, quoted and joined by commas, for an error message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    if len(shown) > most:
        shown[-1] = "..."
    return ", ".join(shown) or "none"


def nearest(name: str, known: Collection[str]) -> str | None:
    """The known name that is closest to `name`, or None if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Collection[str]) -> str:
    """The advice for an unknown name: the closest known name, or else a list of them."""
    match = nearest(name, known)
    return f"did you mean {match!r}?" if match else f"use one of {listed(known, most=20)}"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency. If it is missing, the error says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs the `{extra}` extra; run: pip install {_PACKAGES[extra]}"
        ) from error


def warn(message: str) -> None:
    # A lazy result is computed far from the user's call, so no level of the stack would point to it.
    warnings.warn(message, UserWarning, stacklevel=2)
