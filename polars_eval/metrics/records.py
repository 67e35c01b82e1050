"""The record that stands beside each formula, and the table that finds a record by name."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from polars_eval.core.errors import listed, nearest

Direction = Literal["higher", "lower", "zero", "neither"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """What every metric says about itself. The subclass says which summary its formula reads."""

    name: str
    definition: str
    direction: Direction
    range: tuple[float, float] = (0.0, 1.0)
    undefined: str = "there are no rows"
    synonyms: tuple[str, ...] = ()
    interval: str | None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def call(self) -> str:
        """The name with its options, which identifies the metric in a stored summary."""
        options = ", ".join(f"{name}={value!r}" for name, value in sorted(self.options.items()))
        return f"{self.name}({options})" if options else self.name


Record = TypeVar("Record", bound=Metric)
Maker = TypeVar("Maker", bound=Callable[..., Metric])

_MAKERS: dict[str, Callable[..., Metric]] = {}


def register(record: Record) -> Record:
    """Make a metric known by its name."""
    _MAKERS[record.name] = lambda: record
    return record


def register_with_options(make: Maker) -> Maker:
    """Make a metric known by its name, given a function from its options to its record."""
    _MAKERS[make().name] = make
    return make


def metric_names() -> list[str]:
    """Every built-in metric."""
    return list(_MAKERS)


def option_names(name: str) -> list[str]:
    """The options that the metric's formula takes."""
    if name not in _MAKERS:
        raise ValueError(f"there is no metric {name!r}; {_suggestion(name)}")
    return list(inspect.signature(_MAKERS[name]).parameters)


def lookup(name: str, **options: Any) -> Metric:
    """The record of the metric called `name`."""
    known = option_names(name)
    for option in options:
        if option not in known:
            raise TypeError(f"the metric {name!r} has no option `{option}`; its options are: {listed(known)}")
    return _MAKERS[name](**options)


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _suggestion(name: str) -> str:
    meanings = {_spelling(word): own for own, make in _MAKERS.items() for word in make().synonyms}
    meanings |= {own: own for own in _MAKERS}
    match = nearest(_spelling(name), meanings)
    return f"did you mean {meanings[match]!r}?" if match else f"use one of {', '.join(_MAKERS)}"
