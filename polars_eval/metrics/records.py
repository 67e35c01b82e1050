"""The record that describes a metric, and the registry that finds a record by its name."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, ClassVar, Literal, TypeVar

from polars_eval.core.errors import listed
from polars_eval.core.problems import Problem, python_only
from polars_eval.metrics.rows.row_functions import Trace

Direction = Literal["higher", "lower", "zero", "neither"]
# The last columns of a result, which tell later steps about its metrics, whatever those are called.
DIRECTION, MINIMUM, MAXIMUM = METRIC_COLUMNS = ("metric_direction", "metric_min", "metric_max")


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """The properties that all metrics have. A subclass adds the formula.

    Attributes:
        interval: The name of its interval method, or None if it admits none.
        is_asymmetric: Whether scores for both classes give a different value from the positive one alone.
        is_built_in: Whether it can be made again from its name and options.
        reads: What it reads of a model: predicted "labels", "scores", predicted "numbers", or whatever its
            functions take of the "rows".
        is_per_class: Whether it sets one class against the rest, so that many classes need an `average`.
        is_ordinal: Whether the order of the classes matters.
        estimates_threshold: Whether it is read at a threshold that comes from the same rows.
        reads_background: Whether it also reads the rows outside the slice.
    """

    name: str
    definition: str
    direction: Direction
    range: tuple[float, float] = (0.0, 1.0)
    undefined: str = "there are no rows"
    synonyms: tuple[str, ...] = ()
    interval: str | None
    options: Mapping[str, Any] = field(default_factory=dict)
    needs_truth: bool = True
    needs_prediction: bool = True
    is_asymmetric: bool = False
    is_built_in: bool = True
    reads: ClassVar[Literal["labels", "scores", "numbers", "rows"]] = "scores"
    is_per_class: ClassVar[bool] = False
    is_ordinal: ClassVar[bool] = False
    estimates_threshold: ClassVar[bool] = False
    reads_background: ClassVar[bool] = False

    @property
    def trace(self) -> Trace | None:
        """What its functions read of a row, if it `reads` "rows"."""
        return None

    @property
    def is_transformed(self) -> bool:
        """Whether it is a curved function of a share or a mean, whose interval method it has."""
        return False

    @property
    def is_ranking(self) -> bool:
        return self.statistic == "score_counts"

    def takes_scores(self, *, of_each_class: bool) -> bool:
        """Whether it is a loss of one score a row, or of a score for each class."""
        return False

    @property
    def statistic(self) -> str:
        """The name of the sufficient statistic that its formula reads."""
        raise NotImplementedError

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
        raise unknown_metric(name)
    return list(inspect.signature(_MAKERS[name]).parameters)


def lookup(name: str, **options: Any) -> Metric:
    """The record of the metric called `name`."""
    known = option_names(name) if options or name not in _MAKERS else []
    for option in options:
        if option not in known:
            raise TypeError(f"the metric {name!r} has no option `{option}`; its options are: {listed(known)}")
    return _MAKERS[name](**options)


def _normalised(name: str) -> str:
    """A name without its separators and its case, and without the sign of scikit-learn's scorers."""
    return re.sub(r"^neg_|[\s_-]+", "", name.casefold())


def _closest_name(given: str, known: Collection[str]) -> str | None:
    """The known name with the same letters in another order, or else with one typing error.

    An abbreviation with another letter, or a name with another word, is another metric: MASE is not MSE.
    """
    reordered = [word for word in known if sorted(word) == sorted(given)]
    words = [word for word in known if min(len(word), len(given)) > 4 and abs(len(word) - len(given)) < 2]
    # One wrong letter in n lowers the similarity by 1 / n.
    cutoff = 0 if reordered else 1 - 1.5 / max(len(given), 8)
    matches = get_close_matches(given, reordered or words, n=1, cutoff=cutoff)
    return matches[0] if matches else None


def unknown_metric(name: str, other_names: Collection[str] = ()) -> ValueError:
    """The error for a name that is neither a record's nor among `other_names`."""
    meanings = {_normalised(word): own for own, make in _MAKERS.items() for word in make().synonyms}
    meanings |= {_normalised(own): own for own in (*_MAKERS, *other_names)}
    if match := _closest_name(_normalised(name), meanings):
        return ValueError(f"there is no metric {name!r}; did you mean {meanings[match]!r}?")
    define = python_only(
        "define it with `pe.mean_metric`, `pe.ratio_metric`, `pe.count_metric`, or `pe.custom_metric` for "
        "any aggregating Polars expression. "
    )
    known = f"The built-in metrics are {', '.join(_MAKERS)}"
    return ValueError(Problem(f"there is no metric {name!r}, as it is not built in", define + known))
