"""Detection against hotcoco and faster-coco-eval, and `box_iou` against NumPy."""

import contextlib
import io
import json
import tempfile
import warnings
from pathlib import Path

import faster_coco_eval
import hotcoco
import numpy as np
import polars as pl

import polars_eval as pe
from benchmarks.harness import figure, race, with_peak


def make_scene(n_images, n_classes, truths_each, detections_each, *, sides, tries=2):
    """Truths, and for each image up to `tries` jittered copies of every truth among random boxes."""
    random = np.random.default_rng(0)

    def boxes(count):
        sizes = np.exp(random.uniform(*np.log(sides), (count, 1)) + random.normal(0, 0.2, (count, 2)))
        return np.hstack([random.uniform(0, 600, (count, 2)), sizes])

    n_truths, n_detections = n_images * truths_each, n_images * detections_each
    true, true_class = boxes(n_truths), random.integers(1, n_classes + 1, n_truths)
    truths = pl.DataFrame(
        {
            "id": np.arange(n_truths) + 1,
            "image_id": np.arange(n_truths) // truths_each + 1,
            "category_id": true_class,
            "bbox": true,
            "area": true[:, 2] * true[:, 3],
            "iscrowd": (random.random(n_truths) < 0.01).astype(np.int64),
        }
    )
    image, place = np.divmod(np.arange(n_detections), detections_each)
    copies = (place < tries * truths_each) & (random.random(n_detections) < 0.8)
    source = (image * truths_each + place % truths_each)[copies]
    found, found_class = boxes(n_detections), random.integers(1, n_classes + 1, n_detections)
    found[copies] = true[source] + np.tile(true[source, 2:], 2) * random.normal(0, 0.07, (len(source), 4))
    found_class[copies] = true_class[source]
    score = random.random(n_detections) * 0.7 + copies * 0.3
    detections = pl.DataFrame(
        {"image_id": image + 1, "category_id": found_class, "bbox": found, "score": score}
    )
    images = pl.DataFrame({"id": np.arange(n_images) + 1, "camera": random.integers(0, 20, n_images)})
    return truths, detections, images


def as_coco(truths, detections, images):
    classes = truths["category_id"].unique().sort()
    dataset = {
        "images": images.with_columns(width=640, height=640, file_name=pl.lit("")).to_dicts(),
        "categories": [{"id": label, "name": str(label)} for label in classes],
        "annotations": truths.to_dicts(),
    }
    return dataset, detections.to_dicts()


def ours(truths, detections, images, **options):
    table = pe.detection.evaluate(truths, detections, box_format="xywh", images=images, **options)
    return table["value"].fill_null(-1).to_numpy()


def hot_stats(truth, results, limits=(1, 10, 100)):
    run = hotcoco.COCOeval(truth, results, "bbox")
    run.params.maxDets = list(limits)
    run.evaluate()
    run.accumulate()
    with contextlib.redirect_stdout(io.StringIO()):
        run.summarize()
    return run.stats


def hot_job(scene, **options):
    """The peer's own objects are built before its clock starts."""
    dataset, results = as_coco(*scene)
    truth = hotcoco.COCO(dataset)
    loaded = truth.loadRes(results)
    return lambda: hot_stats(truth, loaded, **options)


def faster_job(scene):
    dataset, results = as_coco(*scene)
    truth = faster_coco_eval.COCO(dataset)
    loaded = truth.loadRes(results)

    def job():
        run = faster_coco_eval.COCOeval_faster(truth, loaded, "bbox")
        run.run()
        return run.stats[:12]

    return job


def dense():
    scene, limits = make_scene(1_000, 1, 150, 300, sides=(15, 60)), (1, 10, 300)
    work = "AP, 1,000 dense images of 150 truths and 300 detections"

    def job():
        return ours(*scene, max_detections=limits)

    figure(f"{work}: peak memory", with_peak(job)[1], under=2_000, unit="MB")
    race(work, job, {"hotcoco": hot_job(scene, limits=limits)}, faster=4)


def ordinary():
    scene = make_scene(5_000, 80, 7, 100, sides=(10, 250))
    work = "AP, 5,000 images, 80 classes, 500,000 detections"

    def job():
        return ours(*scene)

    race(work, job, {"hotcoco": hot_job(scene)}, faster=1.5)
    race(work, job, {"faster-coco-eval": faster_job(scene)}, faster=20)
    race("The same by 20 slices", lambda: ours(*scene, by="camera"), {"no slices": job}, within=2, agree=None)
    from_json(scene)
    piled = make_scene(5_000, 80, 7, 100, sides=(10, 250), tries=14)
    race(
        "The same with most detections on a truth",
        lambda: ours(*piled),
        {"hotcoco": hot_job(piled)},
        faster=1.5,
    )
    large = make_scene(50_000, 80, 7, 100, sides=(10, 250))
    race(
        "The same with ten times the images",
        lambda: ours(*large),
        {"5,000 images": job},
        within=15,
        agree=None,
    )


def from_json(scene):
    with tempfile.TemporaryDirectory() as folder:
        truth_file, results_file = paths = [
            str(Path(folder, name)) for name in ("truth.json", "results.json")
        ]
        for path, content in zip(paths, as_coco(*scene), strict=True):
            Path(path).write_text(json.dumps(content))

        def job():
            return ours(*map(pe.detection.read_coco, paths), None)

        def peer():
            truth = hotcoco.COCO(truth_file)
            return hot_stats(truth, truth.loadRes(results_file))

        race("The same from JSON files", job, {"hotcoco": peer})


def numpy_iou(a, b):
    width = np.maximum(np.minimum(a[:, 2], b[:, 2]) - np.maximum(a[:, 0], b[:, 0]), 0)
    height = np.maximum(np.minimum(a[:, 3], b[:, 3]) - np.maximum(a[:, 1], b[:, 1]), 0)
    shared = width * height
    areas = (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1]) + (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    return shared / (areas - shared)


def overlaps():
    a, b = np.random.default_rng(0).uniform(1, 100, (2, 10_000_000, 4))
    for boxes in (a, b):
        boxes[:, 2:] += boxes[:, :2]
    arrays = pl.DataFrame({"a": a, "b": b})
    structs = arrays.select(pl.all().arr.to_struct(["x1", "y1", "x2", "y2"]))
    iou, peer = pe.box_iou("a", "b", box_format="xyxy"), {"NumPy": lambda: numpy_iou(a, b)}
    for layout, frame in {"Struct": structs, "Array": arrays}.items():
        work = f"`box_iou`, 10M pairs of {layout}s"
        race(f"{work}, lazy", frame.lazy().select(iou).collect, peer, faster=1)
        race(f"{work}, eager", lambda frame=frame: frame.select(iou), peer, faster=1)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "hotcoco: max_dets differ")
    dense()
    ordinary()
    overlaps()
