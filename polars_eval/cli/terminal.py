"""Messages and progress on standard error. Control characters in them are escaped."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from polars_eval.core.inert_text import printable

_CLEAR_LINE = "\r\x1b[K"
_QUIET_SECONDS = 1.0


def _discard_messages() -> None:
    sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115, PTH123


def replace_closed_stream() -> None:
    """Discard messages if standard error is closed. Some libraries fail on import without that stream."""
    if sys.stderr is None or sys.stderr.closed:
        _discard_messages()


def _is_terminal() -> bool:
    replace_closed_stream()
    return sys.stderr.isatty()


def say(message: str) -> None:
    """Write one line to standard error, over the progress line if there is one.

    A message that cannot be written is dropped, because the exit status must still give the verdict.
    """
    try:
        click.echo((_CLEAR_LINE if _is_terminal() else "") + printable(message), err=True)
    except OSError:
        _discard_messages()


def warn(message: str) -> None:
    say(f"Warning: {message}")


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """On a terminal, show `activity` and the time spent once the block has run for a moment."""
    if not _is_terminal():
        yield
        return
    done = threading.Event()
    start = time.monotonic()

    def spin() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        for mark in itertools.cycle("|/-\\"):
            click.echo(
                f"{_CLEAR_LINE}{mark} {activity}, {time.monotonic() - start:.0f} s", err=True, nl=False
            )
            if done.wait(0.1):
                break
        click.echo(_CLEAR_LINE, err=True, nl=False)

    spinner = threading.Thread(target=spin, daemon=True)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
