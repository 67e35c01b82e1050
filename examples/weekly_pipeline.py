"""Metrics as steps of one lazy query: weekly windows, and a flag for the weeks in which the model slipped.

The log is made up: from the middle of February, scores in the south say much less.
"""

from datetime import date

import numpy as np
import polars as pl

import polars_eval as pe

rng, rows = np.random.default_rng(0), 50_000
day = pl.date_range(date(2025, 1, 6), date(2025, 3, 2), eager=True).sample(
    rows, with_replacement=True, seed=0
)
region, label = rng.choice(["north", "south"], rows), rng.random(rows) < 0.3
signal = np.where((day >= date(2025, 2, 17)).to_numpy() & (region == "south"), 0.5, 2.0)
score = 1 / (1 + np.exp(1.5 - signal * label - rng.normal(size=rows)))
log = pl.LazyFrame({"day": day, "region": region, "label": label, "score": score})

weekly = (
    log.sort("day")
    .group_by_dynamic("day", every="1w", group_by="region")
    .agg(pl.len(), pe.roc_auc("label", "score"), pe.recall("label", "score", threshold=0.5))
    .sort("region", "day")
    .with_columns(slipped=(pl.col("roc_auc") < pl.col("roc_auc").cum_max() - 0.05).over("region"))
)
with pl.Config(float_precision=3, tbl_rows=-1):
    print(weekly.collect())
