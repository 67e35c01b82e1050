"""Object detection by slice: COCO files, matching, AP and AR, and a look at the errors."""

from polars_eval.detection.coco import read_coco, read_coco_categories, read_coco_images
from polars_eval.detection.confusion import confusion_matrix
from polars_eval.detection.evaluation import evaluate
from polars_eval.detection.listing import match
from polars_eval.detection.thresholds import pr_table

__all__ = [
    "confusion_matrix",
    "evaluate",
    "match",
    "pr_table",
    "read_coco",
    "read_coco_categories",
    "read_coco_images",
]
