"""The names of slices, from the keys of one row of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from unicodedata import bidirectional

import polars as pl

from polars_eval.core.caching import cached_property
from polars_eval.core.slices import MODEL, OVERALL, SLICING, slicing_uses
from polars_eval.results.pair_keys import PAIR_KEYS
from polars_eval.results.text import value_text

CLASS = "class"
# The one key that `stack_keys` makes of several.
SLICE = "slice"
# The keys that do not come from `by`, and so belong to every slicing.
OWN_KEYS = (*PAIR_KEYS, CLASS, "column")


def with_direction_mark(text: str) -> str:
    """`text`, with a left-to-right mark after Arabic or Hebrew so that a date after it is not reversed."""
    is_right_to_left = not text.isascii() and any(bidirectional(letter) in ("R", "AL") for letter in text)
    return text + "\N{LEFT-TO-RIGHT MARK}" if is_right_to_left else text


def listed_names(names: Sequence[str]) -> str:
    return ", ".join([*map(with_direction_mark, names[:-1]), *names[-1:]])


def class_or_all() -> pl.Expr:
    """The `class` column as text. With `per_class`, it is null for a metric of all classes together."""
    return pl.col(CLASS).cast(pl.String).fill_null("all classes")


def used_keys(keys: Mapping[str, object]) -> dict[str, object]:
    """A row's keys, without `slicing` and without the keys that its slicing does not use."""
    slicing = keys.get(SLICING)
    return {
        name: value
        for name, value in keys.items()
        if name != SLICING and (slicing is None or value is not None or slicing_uses(str(slicing), name))
    }


def stacked_names(keys: Mapping[str, object]) -> list[str]:
    """The keys that a row's slicing names and the row lacks, as `stack_keys` has made them one `slice`."""
    return [name for name in str(keys.get(SLICING, OVERALL)).split(", ") if name not in (*keys, OVERALL)]


def unstacked(keys: Mapping[str, object]) -> dict[str, object]:
    """A row's keys, with the `slice` of `stack_keys` under the name of the key that it stands for."""
    stacked = stacked_names(keys)
    # The text for several keys names them itself.
    return {stacked[0] if key == SLICE and len(stacked) == 1 else key: value for key, value in keys.items()}


def _condition(key: str, value: object) -> str:
    return f"{value_text(key)} = {value_text(value)}"


def slice_text(keys: Mapping[str, object]) -> str:
    """The label of a slice. It names its keys only if there are several slicings; otherwise a title does."""
    used = used_keys(unstacked(keys))
    if SLICING not in keys:
        return listed_names([value_text(value) for value in used.values()])
    parts = [value_text(value) if name == MODEL else _condition(name, value) for name, value in used.items()]
    return listed_names(parts or [OVERALL])


@dataclass(frozen=True, eq=False)
class SliceId:
    """Identifies a slice: the values of its keys, its model and, with `per_class`, its class."""

    keys: dict[str, object]
    model: str | None = None
    label: object = None

    @cached_property
    def conditions(self) -> frozenset[str]:
        """The keys and their values as text, so that NaN equals itself and lists can be hashed."""
        return frozenset(map(repr, self.keys.items()))

    def is_within(self, other: "SliceId") -> bool:
        """Whether this is the other slice or a part of it."""
        same = (self.model, self.label) == (other.model, other.label)
        return same and other.conditions <= self.conditions

    def __str__(self) -> str:
        """The slice, with its model and class if it has them: "Model a, region = north, class cat"."""
        model = [] if self.model is None else [f"Model {value_text(self.model)}"]
        label = [] if self.label is None else [f"class {value_text(self.label)}"]
        return listed_names([*model, *(_condition(*each) for each in self.keys.items()), *label])
