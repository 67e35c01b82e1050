import contextlib
import copy
import io

import numpy as np
import polars as pl
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


class Scene:
    """Random boxes on a coarse grid, so that scores, IoUs and sizes tie and land on their limits."""

    def __init__(self, seed, n_images=8, n_classes=3):
        random = np.random.default_rng(seed)
        step = random.choice([8.0, 16.0, 0.1 * 37])
        self.truth_list, self.detection_list = [], []
        self.ids = random.permutation(n_images * 3)[:n_images].tolist()

        def anywhere():
            return np.r_[random.integers(0, 8, 2), random.integers(0, 14, 2)]

        for image in self.ids:
            boxes = [(anywhere(), random.integers(n_classes)) for _ in range(random.choice([0, 1, 6, 25]))]
            for box, label in boxes:
                self.truth_list.append(
                    {
                        "id": len(self.truth_list) + 1,
                        "image_id": image,
                        "category_id": int(label),
                        "bbox": (box * step).tolist(),
                        "area": float(box[2] * box[3] * step**2 * random.choice([1, 0.5])),
                        "iscrowd": int(random.random() < 0.15),
                    }
                )
            for _ in range(random.choice([0, 3, 30, 30, 350])):
                box, label = anywhere(), random.integers(n_classes + 1)
                if boxes and random.random() < 0.7:
                    box, label = boxes[random.integers(len(boxes))]
                    box = np.abs(box + random.integers(-1, 2, 4) * (random.random(4) < 0.5))
                score = round(random.normal(), random.choice([1, 12]))
                self.detection_list.append(
                    {
                        "image_id": image,
                        "category_id": int(label),
                        "bbox": (box * step).tolist(),
                        "score": score,
                    }
                )
        random.shuffle(self.detection_list)
        random.shuffle(self.truth_list)
        self.classes = list(range(n_classes + 1))
        self.truths, self.detections = pl.DataFrame(self.truth_list), pl.DataFrame(self.detection_list)
        self.images = pl.DataFrame(
            {"id": self.ids, "light": [["day", "night", None][i % 3] for i in range(n_images)]}
        ).with_columns(camera=pl.col("id") % 2)

    def pycocotools(self, **params):
        truth = COCO()
        with contextlib.redirect_stdout(io.StringIO()):
            truth.dataset = {
                "info": {},
                "images": [{"id": image} for image in self.ids],
                "categories": [{"id": label} for label in self.classes],
                "annotations": copy.deepcopy(self.truth_list),
            }
            truth.createIndex()
            run = COCOeval(truth, truth.loadRes(copy.deepcopy(self.detection_list)), "bbox")
            vars(run.params).update(params)
            run.evaluate()
            run.accumulate()
            run.summarize()
        return run


@pytest.fixture
def make_scene():
    return Scene


@pytest.fixture
def truths():
    boxes = [[0.0, 0.0, 10.0, 10.0], [50.0, 50.0, 10.0, 10.0], [0.0, 0.0, 10.0, 10.0]]
    return pl.DataFrame({"image_id": [1, 1, 2], "category_id": ["cat", "dog", "cat"], "bbox": boxes})


@pytest.fixture
def detections(truths):
    """Finds the first cat and the dog, and takes the second cat for a dog."""
    return truths.with_columns(category_id=pl.Series(["cat", "dog", "dog"]), score=pl.Series([0.9, 0.6, 0.8]))


@pytest.fixture
def images():
    return pl.DataFrame({"id": [1, 2, 3], "light": ["day", "night", "dusk"]})
