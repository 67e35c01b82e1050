"""Makes predictions.csv: who will see a doctor four times or more next year?

The old model knows only what people said when they enrolled. The new one also knows their first year's care.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# The file that statsmodels cuts its `randhie` data set from; it still has people, years, age and sex.
SURVEY = files("statsmodels.datasets.randhie") / "src" / "randhie.csv"

AT_ENROLMENT = pl.col(
    "xage", "female", "child", "fchild", "linc", "lfam", "logc", "disea", "physlm", "xghindx"
)
FIRST_YEAR_CARE = pl.col("mdvis", "notmdvis", "drugdol", "outpdol", "totadm").log1p()


def read_people():
    """One row a person: the first year's columns, and the second year's outcome."""
    years = pl.read_csv(SURVEY.read_bytes(), infer_schema_length=None)
    outcomes = years.filter(year=2).select("zper", label=(pl.col("mdvis") >= 4).cast(pl.Int8))
    return years.filter(year=1).join(outcomes, on="zper", validate="1:1").sort("zper")


def out_of_fold(features, label):
    """Each person's score from a model that was fitted without them."""
    model = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(model, features.to_numpy(), label.to_numpy(), cv=folds, method="predict_proba")
    return scores[:, 1].round(4)


def first_match(otherwise, **cases):
    return pl.coalesce(*(pl.when(case).then(pl.lit(name)) for name, case in cases.items()), pl.lit(otherwise))


def main():
    people, age = read_people(), pl.col("xage")
    is_validation = np.random.default_rng(0).permutation(people.height) % 2 == 0
    predictions = people.select(
        "label",
        score=out_of_fold(people.select(AT_ENROLMENT, FIRST_YEAR_CARE), people["label"]),
        old_score=out_of_fold(people.select(AT_ENROLMENT), people["label"]),
        split=pl.Series(is_validation).replace_strict({True: "validation", False: "test"}),
        sex=first_match("male", female=pl.col("female") == 1),
        age=first_match("45+", **{"0-17": age < 18, "18-29": age < 30, "30-44": age < 45}),
        health=first_match(
            "excellent", good=pl.col("hlthg") == 1, fair=pl.col("hlthf") == 1, poor=pl.col("hlthp") == 1
        ),
        plan=first_match("shared cost", free=(pl.col("coins") == 0) & (pl.col("idp") == 0)),
    )
    predictions.write_csv(Path(__file__).with_name("predictions.csv"))


if __name__ == "__main__":
    main()
