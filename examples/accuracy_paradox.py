"""A model that never raises an alarm can be more accurate than one that finds most of the fraud.

The payments are made up, and 2% of them are fraud.
"""

import numpy as np
import polars as pl

import polars_eval as pe

rng = np.random.default_rng(0)
fraud = rng.random(10_000) < 0.02
alarm = rng.random(10_000) < np.where(fraud, 0.8, 0.03)
payments = pl.DataFrame({"fraud": fraud, "detector": alarm, "silent": False})

estimates = pe.evaluate(payments, "fraud", y_pred=["silent", "detector"])
with pl.Config(float_precision=3, tbl_rows=-1):
    print(estimates.pivot("model", index="metric", values="value"))
print("The silent model wins on accuracy, but only equals the baseline. Recall and MCC tell the two apart.")
