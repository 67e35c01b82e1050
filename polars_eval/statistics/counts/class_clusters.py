"""One-vs-rest counts by cluster, whose size grows with the rows and not with the rows times the classes."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats, representatives, sum_by
from polars_eval.inference.clusters import numbered
from polars_eval.metrics.confusion import Counts
from polars_eval.statistics.counts.class_counts import sample_of_counts
from polars_eval.statistics.counts.label_counts import LISTED, listed_outcomes
from polars_eval.statistics.sample import COPIES, STRATUM, Sample


def has_cluster_counts(sample: Sample, *, reads_tn: bool) -> bool:
    """Whether `clusters_against_rest` will do. With weights, few clusters have the same true negatives."""
    columns, spec = sample.table.columns, sample.spec
    needs_rows = STRATUM in columns or "score" in columns or spec.weighs_examples
    return "cluster" in columns and not needs_rows and not (reads_tn and spec.has_weights)


def clusters_against_rest(sample: Sample, *, reads_tn: bool) -> Sample:
    """A binary sample with one slice for each slice and class, built from the counts of each cluster.

    A cluster has an entry for each class that occurs in it. For any other class it has only true negatives,
    so all such clusters of one size are `COPIES` in one entry. Unless a metric `reads_tn`, their size does
    not matter.
    """
    used, width, listed = sample.used, len(sample.classes), listed_outcomes(sample.used)
    is_first, clusters = numbered(representatives(used["cluster"], used["slice"].to_numpy()))
    slices = used["slice"].to_numpy()[is_first]
    sizes = sum_by(clusters, sample.rows_in(used) * reads_tn).astype(np.int64)
    is_first_of_kind, kinds = numbered(representatives(pl.Series(sizes), slices))
    codes = np.concatenate([clusters[rows] * width + classes for rows, classes in listed])
    is_entry, entries = numbered(representatives(pl.Series(codes)))
    owners, classes = np.divmod(codes[is_entry], width)
    by_outcome = np.split(entries, np.cumsum([len(rows) for rows, _ in listed])[:-1])

    def of_entries(of_clusters: Floats) -> Floats:
        """Each entry's total of a value of its clusters. The entries without their class come last."""
        own, of_kinds = of_clusters[owners], sum_by(kinds, of_clusters).repeat(width)
        return np.append(own, of_kinds - sum_by(kinds[owners] * width + classes, own, len(of_kinds)))

    copies = of_entries(np.ones(len(slices)))

    def summed(of_rows: Floats) -> Floats:
        sums = {
            cell: sum_by(own, of_rows[rows], len(copies))
            for cell, own, (rows, _) in zip(LISTED, by_outcome, listed, strict=True)
        }
        table = pl.DataFrame(sums | {"total": of_entries(sum_by(clusters, of_rows)) * (copies > 0)})
        return table.select(**Counts.out_of(*map(pl.col, ("total", *LISTED)))._asdict()).to_numpy()

    counts = sample_of_counts(sample, summed)
    without_class = slices[is_first_of_kind, None] * width + np.arange(width)
    columns = {"slice": np.append(slices[owners] * width + classes, without_class), COPIES: copies}
    table = counts.table.rename({"slice": "cluster"}).filter(pl.col("rows") > 0)
    table = table.hstack(pl.DataFrame(columns)[table["cluster"]])
    return replace(counts, table=table, n_slices=sample.n_slices * width)
