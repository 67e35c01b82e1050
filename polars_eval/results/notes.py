"""The catalogue of everything that the columns `note` and `reason` of a result can say."""

from enum import Enum, unique

import polars as pl

from polars_eval.results.pair_keys import UNPAIRED_ROUTE

_OVERFLOW = "the errors are so large that their powers overflow a Float64; rescale the columns"


@unique
class Note(Enum):
    """A note. Its name is its code, and its value is its text, with `{}` for each detail.

    No other module knows the wording. A step that depends on a note asks `is_in`.
    """

    # Why there is no value.
    NO_ROWS = "undefined: no row counts"
    VALUE_OVERFLOWS = f"undefined: {_OVERFLOW}"
    NULL_FUNCTION = "undefined: its function is null on every row"
    UNEVEN_LABELS = (
        "undefined: the strata were labelled at different rates; slice by them too, and use `pe.standardize`"
    )
    UNDEFINED = "undefined: {}"
    OTHER_MODEL = "undefined: your expression reads the columns of another model"
    NO_NUMBER = "undefined: your expression gave no number"
    NO_OBJECTS = (
        "undefined: there are no true objects for this metric, or its IoU threshold was not evaluated"
    )

    # Why there is no interval, or only a poor one.
    GROWS_WITH_SAMPLE = "no interval: {} is a total or a maximum, and grows with the sample"
    INTERVAL_OVERFLOWS = f"no interval: {_OVERFLOW}"
    ONE_CLUSTER = "no interval: there is only one cluster"
    LONE_UNIT = "no interval: a stratum has only one row or cluster; merge it with a similar stratum"
    ONE_IMAGE = "no interval: there is only one image or cluster"
    TOO_FEW_ROWS = "no interval: there are too few rows"
    RARE_CLASSES = (
        "no interval: over a tenth of the classes rest on a single row; "
        "use a weighted or micro average, or merge the rare classes"
    )
    DOMINATED = "no interval: a few very large errors make up most of this value; look at those rows"
    TOO_FEW_PAIRS = "no interval: there are too few rows or clusters"
    TOO_MANY_SLICES = (
        "no interval: {} slices are past the limit of {} for resampling; slice by fewer keys, or {}"
    )
    PLAIN_EXPRESSION = (
        "no interval: this is your own expression; `pe.mean_metric`, `pe.ratio_metric`, `pe.count_metric` "
        "and `pe.custom_metric` make metrics that have one"
    )
    UNWEIGHTED_EXPRESSION = (
        "no interval: this is your own expression, to which `sample_weight` is not applied"
    )
    UNBOUNDED = "unbounded: the rows are too few or too alike to set a limit"
    ONE_BLOCK = "rough interval: the true objects are in so few images that they count as one observation"

    # What a value rests on.
    BOTH_CLASSES = "this is over both classes' scores; for the positive class alone, pass `pos_label`"
    SHARED_CLUSTERS = "a cluster lies in several slices, so the slices are not independent"
    OVERLAPPING_WINDOWS = "windows overlap, so their rows are not independent"
    OVERLAPPING_GROUPS = "a row can be in several groups"
    UNPAIRED = f"most examples are left out; {UNPAIRED_ROUTE}"
    EXAMPLES_LEFT_OUT = "examples left out for a null or because a model lacks them: {}"
    LOST_CLASS = "the missing rows are concentrated in a true class that the value rests on"
    LOST_WEIGHT = "the missing rows hold most of the sampling weight"
    LOST_IMAGES = "one model has no detection on far more of the images with objects, as if it were cut short"
    HIDDEN = "hidden: there are so few rows that this would reveal them"
    HIDDEN_TOO = "hidden: this would reveal the rows of a smaller slice"

    # Cross-validation.
    FOLD_LACKS_CLASS = "undefined: a class has no row"
    UNDEFINED_FOLDS = "the value is undefined in {} of {} folds, so pool the rows or pass `zero_division`"
    ONE_FOLD = "no interval: only one fold has rows of this slice"
    EQUAL_FOLDS = "all folds have the same value, so the interval is based on the number of rows"

    # Gaps between slices.
    NO_REFERENCE = "undefined: the reference slice is absent"
    REFERENCE_NOT_POSITIVE = "undefined: the reference is not above 0"
    OF_REFERENCE = "the reference: {}"
    ONE_SLICE = "undefined: fewer than two slices can be compared"
    ZERO_RATES = "undefined: one of its rates is 0 in every slice"
    SMALL_SLICES = "left out, fewer than {} rows: {}"
    UNDEFINED_SLICES = "left out, {} undefined: {}"
    SMALL_SLICES_COMPARED = "compared despite few rows, as {} clearly differs: {}"
    SLICES_WITHOUT_INTERVAL = "{} has no interval: {}"
    UNKNOWN_GROUP = "left out, rows of unknown group: {}"
    NEGATIVE_VALUES = "undefined: a ratio needs values that are not negative"
    IS_REFERENCE = "this slice is the reference"
    IS_UNKNOWN = "the group of these rows is unknown"
    UNDER_MIN_SHARE = "left out: this slice has less than `min_share` of the rows"

    # Means over strata.
    LACKS_STRATA = "undefined: the slice has no value in strata that hold {}% of the weight"
    STRATUM_WITHOUT_INTERVAL = "no interval: a stratum has none"
    MEAN_OF_BOUNDS = "wide interval: the strata's errors may not cancel, so their bounds are averaged"

    # Drift.
    COARSE_BINS = (
        "undefined: a summary's score bin holds too many different values to tell; "
        "pass the rows, or standardize the column before you summarize it"
    )
    SUMMARY_LEFT_OUT_ROWS = (
        "undefined: a summary left out too many rows to tell, for a null weight or, in a file from before "
        "version 0.2, for any null; summarize the rows again, each with a weight"
    )
    EMPTY_SIDE = "undefined: the slice has no rows here or in the reference"

    # Why a row did not pass its limit.
    ALL_UNSUPPORTED = "fewer than {} rows support every estimate of this metric"
    UNSUPPORTED = "fewer than {} rows support the estimate"
    MISSES_LIMIT = "the {} misses the limit"
    MISS_WITHIN_CHANCE = "the interval misses the limit, but chance could explain that"
    SPANS_LIMIT = "the {} spans the limit"
    NO_VALUE = "the value is undefined"
    NO_INTERVAL = "there is no interval"
    NO_RECENT_VALUE = "the periods after {} have no value to judge, or lack most of their rows"
    MISSING_IN_SLICE = "{}% of the {} are missing, and only {}% may be"
    MISSING_IN_SLICING = "{}% of the {} over all slices are missing, and only {}% may be"

    def text(self, *details: object) -> str:
        return self.value.format(*details)

    def where(self, applies: pl.Expr | bool, *details: object) -> pl.Expr:
        """The text in the rows where the note `applies`, and else null. A detail may be an expression."""
        parts = (each if isinstance(each, pl.Expr) else pl.lit(str(each)) for each in details)
        return pl.when(applies).then(pl.format(self.value, *parts) if details else pl.lit(self.value))

    def is_in(self, notes: pl.Expr) -> pl.Expr:
        """Whether each row of a `note` or `reason` column has this note.

        The text is all that a file keeps of a note, so it serves as a key and is never parsed: the entry that
        wrote it looks it up whole. That works for any wording that has no details and is part of no other.
        Stored tables keep the old key, so after a rewording this must look that up as well.
        """
        assert "{}" not in self.value
        assert sum(self.value in other.value for other in Note) == 1
        return notes.str.contains(self.value, literal=True).fill_null(False)


# The notes which say that more is missing than `n_missing` shows. A gate does not pass with one by default.
UNEVEN_LOSSES = (Note.LOST_CLASS, Note.LOST_WEIGHT, Note.LOST_IMAGES)
# The notes of an estimate that also apply to a gap or a mean that it is part of.
PASSED_ON = (
    Note.SHARED_CLUSTERS,
    Note.OVERLAPPING_WINDOWS,
    Note.OVERLAPPING_GROUPS,
    Note.UNPAIRED,
    *UNEVEN_LOSSES,
)


def audit_role(notes: pl.Expr) -> pl.Expr:
    """A short label for each row of `disparities` that is no gap between two groups, and else null."""
    labels = {
        Note.IS_REFERENCE: "reference",
        Note.IS_UNKNOWN: "unknown group",
        Note.UNDER_MIN_SHARE: "rare group",
    }
    return pl.coalesce(pl.when(note.is_in(notes)).then(pl.lit(label)) for note, label in labels.items())


def join_notes(*notes: pl.Expr | str, separator: str = "; ") -> pl.Expr:
    """Several columns of notes as one, which is null where all are."""
    return pl.concat_str(notes, separator=separator, ignore_nulls=True).replace("", None)
