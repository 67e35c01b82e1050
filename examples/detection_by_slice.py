"""How a detector does by day and by night, where it errs, and which confidence cut to deploy.

The boxes are made up: at night the detector misses more, draws looser boxes and takes more cats for dogs.
"""

import numpy as np
import polars as pl

import polars_eval as pe


def make_data(n_images=400, boxes_each=4):
    random = np.random.default_rng(0)
    is_night = random.random(n_images) < 0.3
    images = pl.DataFrame({"id": np.arange(n_images), "light": np.where(is_night, "night", "day")})

    image = np.repeat(np.arange(n_images), boxes_each)
    count, dark = len(image), is_night[image]

    def random_boxes():
        boxes = np.hstack([random.uniform(0, 340, (count, 2)), random.uniform(15, 140, (count, 2))])
        classes = random.choice(["cat", "dog", "person"], count)
        return pl.DataFrame({"image_id": image, "category_id": classes, "bbox": boxes})

    truths = random_boxes()
    boxes, classes = truths["bbox"].to_numpy(), truths["category_id"].to_numpy()
    slip = random.normal(0, np.where(dark, 0.09, 0.04)[:, None], (count, 4))
    is_mistaken = (classes == "cat") & (random.random(count) < np.where(dark, 0.3, 0.05))
    found = truths.with_columns(
        category_id=pl.Series(np.where(is_mistaken, "dog", classes).tolist()),
        bbox=pl.Series(boxes + slip * np.tile(boxes[:, 2:], 2)),
        score=random.beta(np.where(dark, 3, 6), 2),
    ).filter(random.random(count) > np.where(dark, 0.2, 0.05))
    imagined = random_boxes().with_columns(score=random.beta(2, 5, count)).filter(random.random(count) < 0.5)
    return truths, pl.concat([found, imagined]), images


def main():
    truths, detections, images = make_data()
    by_light = {"box_format": "xywh", "images": images, "by": "light"}

    scores = pe.detection.evaluate(truths, detections, **by_light)
    print("COCO's numbers by light:")
    with pl.Config(tbl_rows=12, float_precision=3):
        print(scores.pivot("light", index="metric", values="value"))

    curve = pe.detection.pr_table(truths, detections, box_format="xywh")
    cut = pe.choose_threshold(curve, pe.rules.maximize("f1"))["threshold"].item()
    print(f"The confidence cut with the best F1 is {cut:.3f}. The commonest errors at that cut:")
    confident = detections.filter(pl.col("score") >= cut)
    cells = pe.detection.confusion_matrix(truths, confident, **by_light)
    errors = cells.filter(pl.col("true") != pl.col("predicted"))
    print(errors.sort("count", descending=True, maintain_order=True).head(8))


if __name__ == "__main__":
    main()
