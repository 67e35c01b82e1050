"""What goes to standard error: messages and progress. Text from a file never acts on the terminal."""

import itertools
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

# Control characters, and the marks that break a line or reorder the text after them.
UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
_CLEAR_LINE = "\r\x1b[K"
_QUIET_SECONDS = 1.0


def printable(text: str) -> str:
    """`text` with its control characters spelled out."""
    return re.sub(UNPRINTABLE, lambda found: repr(found.group())[1:-1], text)


def say(message: str) -> None:
    """Write one line to standard error, over the progress line if there is one."""
    click.echo(_CLEAR_LINE * sys.stderr.isatty() + printable(message), err=True)


def warn(message: str) -> None:
    say(f"Warning: {message}")


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """On a terminal, show `activity` and the time spent once the block has run for a moment."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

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
