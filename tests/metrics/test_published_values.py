"""Every published or independently computed value that an expression reaches."""

import json
import re

import polars as pl
import pytest

import polars_eval as pe

CLASSES = ["VF", "F", "M", "L"]
# What R's yardstick, aequitas and ProPublica call our metrics.
NAMES = {
    "bal_accuracy": "balanced_accuracy",
    "bal-accuracy": "balanced_accuracy",
    "kap": "cohen_kappa",
    "sens": "recall",
    "spec": "specificity",
    "tnr": "specificity",
    "ppv": "precision",
    "f_meas": "f1",
    "f_meas_beta_.5": "fbeta",
    "j_index": "youden_j",
    "for": "false_omission_rate",
    "pprev": "selection_rate",
    "prev": "prevalence",
    "mn_log_loss": "log_loss",
    "brier_class": "brier",
    "roc-auc": "roc_auc",
    "average-precision": "average_precision",
    "rsq_trad": "r2",
    "rsq-trad": "r2",
    "msd": "mean_error",
    "fpr_percent": "fpr",
    "fnr_percent": "fnr",
    "ece": "calibration_error",
    "mce": "calibration_error",
}
OF_SCORES = ("log_loss", "brier", "roc_auc", "average_precision")


def call(name, y, p, variant="", **options):
    """Our expression for a peer's metric and variant, or None where we have no such metric."""
    name = NAMES.get(name, name)
    if "case_weight" in variant:
        options["sample_weight"] = "weight"
    if name in ("tp", "fp", "fn", "tn"):
        return pe.confusion_counts(y, p, **options).struct.field(name)
    if name == "fbeta":
        options["beta"] = 0.5
    if name == "cohen_kappa":
        options["weights"] = next((kind for kind in ("linear", "quadratic") if kind in variant), None)
    if name not in pe.__all__:
        return None
    metric = getattr(pe, name)(y, p, **options)
    if variant.endswith("_sum"):
        return metric * (pl.col("weight").sum() if "case_weight" in variant else pl.len())
    return metric


def compas(*path):
    if path[-1] == "roc_auc":
        return pe.roc_auc("two_year_recid", path[-2])
    metric = call(path[-1], "two_year_recid", "decile_score", threshold=8 if "high_only" in path else 5)
    return metric * 100 if path[-1].endswith("percent") else metric


def asah(*path):
    if path[-1] == "roc_auc":
        return pe.roc_auc("outcome", path[-2], pos_label="Poor")
    if path[-1] == "mcclish" and (limits := re.fullmatch(r"(sp|se)_(0\.\d)_1", path[-2])):
        # A focus on sensitivity is the same area with the classes and the direction swapped.
        score, positive = (pl.col(path[0]), "Poor") if limits[1] == "sp" else (-pl.col(path[0]), "Good")
        return pe.roc_auc("outcome", score, pos_label=positive, max_fpr=1 - float(limits[2]))
    return None


def two_class_example(name, variant=""):
    name = variant if name == "Class1" else name
    column = "Class1" if NAMES.get(name, name) in OF_SCORES else "predicted"
    return call(name, "truth", column, variant, pos_label="Class1")


def hpc_cv(name, variant="", folds=None):
    ours, scores = NAMES.get(name, name), pl.struct(CLASSES)
    average = next((kind for kind in ("weighted", "macro", "micro") if variant.endswith(kind)), None)
    if name == "brier_class":
        return pe.brier("obs", scores) / 2
    if name == "bal_accuracy":
        return (pe.youden_j("obs", "pred", average="macro") + 1) / 2
    if variant == "hand_till":
        first, _, last = (folds or "Fold01-Fold10").partition("-")
        chosen = pl.col("Resample").is_between(pl.lit(first), pl.lit(last or first))
        return pe.roc_auc(pl.col("obs").filter(chosen), scores.filter(chosen), multi_class="ovo")
    column = scores if ours in OF_SCORES else "pred"
    return call(name, "obs", column, variant, labels=CLASSES, **({"average": average} if average else {}))


def solubility_test(name, variant=""):
    y, p = pl.col("solubility"), "prediction"
    metric = call(name, pl.when(y != 0).then(y) if name == "mape" else y, p, variant)
    return metric if metric is None else metric * {"msd": -1, "smape": 100}.get(name, 1)


def pathology(name, variant=""):
    return None if variant else call(name, "pathology", "scan", pos_label="abnorm")


def cifar10_resnet110(name, variant=""):
    if name == "accuracy":
        return pe.accuracy("true_label", "pred_label")
    right, norm = pl.col("true_label") == pl.col("pred_label"), "l1" if name == "ece" else "max"
    return pe.calibration_error(right, "confidence", bins=int(variant.removesuffix("_bins")), norm=norm)


@pytest.mark.parametrize(
    ("expression_for", "reached"),
    [
        (compas, 202),
        (asah, 20),
        (two_class_example, 40),
        (hpc_cv, 64),
        (solubility_test, 12),
        (pathology, 14),
        (cifar10_resnet110, 4),
    ],
)
def test_published_values(shared_data, expression_for, reached):
    data_set = json.loads((shared_data / "expected.json").read_text())[expression_for.__name__]
    rows, found, expected = pl.read_csv(shared_data / data_set["file"]).lazy(), {}, {}
    for key, entry in data_set["values"].items():
        path = key.split("/")
        metric = expression_for(*path)
        if metric is not None and entry["value"] is not None:
            slices = dict(part.split("=") for part in path if "=" in part)
            found[key] = rows.filter(True, **slices).select(metric).collect().item()
            expected[key] = pytest.approx(entry["value"], abs=entry["abs_tol"], rel=0)
    assert found == expected
    assert len(found) == reached


def test_a_negative_label_with_two_spellings_is_still_negative(shared_data):
    rows = pl.read_csv(shared_data / "senate_win_lose_loss.csv")
    by_word = rows.select(pe.brier("result", "forecast_prob", pos_label="Win")).item()
    assert by_word == pytest.approx(((rows["forecast_prob"] - (rows["result"] == "Win")) ** 2).mean())
