"""Exit statuses, and errors as one line in the command's own words."""

import re
import traceback
from collections.abc import Iterable, Sequence
from enum import IntEnum

import click
import polars as pl

from polars_eval.cli.terminal import say


class Status(IntEnum):
    FINE = 0
    LIMIT_FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CRASHED = 4
    INTERRUPTED = 130


_USER_ERRORS = (ValueError, TypeError, OSError, ModuleNotFoundError, pl.exceptions.PolarsError)
# `pos_label`, `pos_label=` or `use="value"`, unless it is the name of something of the user's.
_ARGUMENT = re.compile(
    r"(?P<owner>(?:column|key|named|file|folder|sheet) )?`(?P<name>\w+)(?:=(?P<value>[^`]*))?`"
)
_PYTHON_ADVICE = {
    r"rename it in the frame, or with .*alias.*": "rename that column in the file",
    r"with `pe\.metric\(\.\.\., name=.*": "as in `--metric fbeta:beta=2,name=f2`",
    r"`(\w+)=\[old, new\]`": r"`\1` twice",
    r", from the columns .*": "",
    r"`(at_least|at_most)\[.*?\]`": r"`\1`",
}


def run(program: click.Group, arguments: Sequence[str]) -> int:
    """The status of one run. Left alone, Python and click exit with 1, which here means a failed limit."""
    try:
        return int(program.main(arguments, prog_name="polars-eval", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        return Status.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        say("Interrupted.")
        return Status.INTERRUPTED
    except _USER_ERRORS as error:
        commands = (program.commands[word] for word in arguments if word in program.commands)
        parameters = next(commands, program).params
        say("Error: " + in_flags(str(error).partition("\n")[0], parameters))
        return Status.BAD_INPUT
    except SystemExit as error:
        return Status.CRASHED if error.code else Status.FINE
    except BaseException:  # A panic in Polars is no Exception.
        for line in traceback.format_exc().splitlines():
            say(line)
        say("Error: polars-eval itself failed, and no limit was checked")
        return Status.CRASHED


def in_flags(message: str, parameters: Iterable[click.Parameter]) -> str:
    """A library message with each Python argument replaced by the flag whose parameter has that name."""
    flags = {p.name: max(p.opts, key=len) for p in parameters if isinstance(p, click.Option)}

    def as_flag(found: re.Match[str]) -> str:
        if found["owner"] or found["name"] not in flags:
            return found.group()
        value = (found["value"] or "").strip("\"'")
        return f"`{flags[found['name']]}{f' {value}' if value not in ('', 'True') else ''}`"

    for python, advice in _PYTHON_ADVICE.items():
        message = re.sub(python, advice, message)
    return _ARGUMENT.sub(as_flag, message)
