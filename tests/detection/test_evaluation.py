import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.detection import evaluate, matching, pairs, read_coco, read_coco_images

TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
EDGE_CASES = json.loads(Path(__file__).with_name("edge_cases.json").read_text())


def exactly(expected):
    return pytest.approx(expected, abs=1e-12)


def values(table):
    return dict(table.select("metric", "value").iter_rows())


def stats(run):
    return exactly(dict(zip(TWELVE, [None if value == -1 else value for value in run.stats], strict=True)))


def test_coco_val2014(shared_data):
    folder = shared_data / "detection"
    expected = json.loads((folder / "expected.json").read_text())["coco_val2014_100"]
    truth_file = folder / "coco_val2014_100/gt.json"
    frames = read_coco(truth_file), read_coco(folder / "coco_val2014_100/dt.json")
    table = evaluate(*frames, box_format="xywh", images=read_coco_images(truth_file))
    assert " ".join(table.columns) == "metric value low high support n_images n_classes note n n_missing"
    assert table["metric"].to_list() == TWELVE
    assert values(table) == exactly(expected["stats"])
    assert table.row(0)[2:] == (None, None, len(frames[0].filter(iscrowd=0)), 100, 70, None, 100, 0)
    classes = evaluate(*frames, box_format="xywh", per_class=True)
    for label, scores in expected["per_class"].items():
        ours = values(classes.filter(pl.col("class") == int(label)))
        assert [ours.get("AP"), ours.get("AP50")] == exactly([scores["AP"], scores["AP50"]])


@pytest.mark.parametrize(("protocol", "key"), [("voc", "all_point"), ("voc11", "eleven_point")])
def test_worked_voc_example(shared_data, protocol, key):
    folder = shared_data / "detection"
    expected = json.loads((folder / "expected.json").read_text())["padilla_example"][key]
    frames = [read_coco(folder / "padilla_example" / name) for name in ("gt.json", "dt.json")]
    table = evaluate(*frames, box_format="xywh", protocol=protocol, iou_thresholds=[0.3])
    assert values(table) == exactly({"AP": expected})


@pytest.mark.parametrize("case", EDGE_CASES, ids=lambda case: case["name"])
def test_edge_cases(case, tmp_path):
    for name in ("gt", "dt"):
        (tmp_path / name).write_text(json.dumps(case[name]))
    frames = read_coco(tmp_path / "gt"), read_coco(tmp_path / "dt")
    table = evaluate(*frames, box_format="xywh", max_detections=case["max_detections"])
    assert values(table)[case["metric"]] == exactly(case["expected"])


@pytest.mark.filterwarnings("ignore:only the best 100 detections")
@pytest.mark.parametrize("seed", range(12))
def test_random_scenes_equal_pycocotools(make_scene, seed):
    scene = make_scene(seed, n_classes=1 + seed % 3)
    assert values(evaluate(scene.truths, scene.detections, box_format="xywh")) == stats(scene.pycocotools())


@pytest.mark.parametrize("thresholds", [[0.01], [0.3, 0.75], [1.0], np.arange(1, 21) / 20])
def test_other_thresholds_equal_pycocotools(make_scene, thresholds):
    scene = make_scene(20)
    table = evaluate(scene.truths, scene.detections, box_format="xywh", iou_thresholds=thresholds)
    assert values(table) == stats(scene.pycocotools(iouThrs=np.array(thresholds)))


def test_other_limits_equal_pycocotools(make_scene):
    scene = make_scene(21, n_classes=1)
    ours = values(evaluate(scene.truths, scene.detections, box_format="xywh", max_detections=(2, 5, 300)))
    run = scene.pycocotools(maxDets=[2, 5, 300])
    precision = run.eval["precision"][:, :, :, 0, -1]
    assert ours["AP"] == exactly(precision[precision >= 0].mean())
    assert [ours["AR2"], ours["AR5"], ours["AR300"]] == exactly(run.stats[6:9].tolist())


def test_a_slice_equals_pycocotools_on_its_images_alone(make_scene):
    scene = make_scene(22, n_images=14)
    by = pe.grouping_sets([], ["light"], ["light", "camera"])
    table = evaluate(scene.truths, scene.detections, box_format="xywh", images=scene.images, by=by)
    assert table.columns[:4] == ["slicing", "light", "camera", "metric"]
    assert table["slicing"].unique(maintain_order=True).to_list() == ["overall", "light", "light, camera"]
    for (slicing, *_), rows in table.group_by("slicing", "light", "camera"):
        keys = [] if slicing == "overall" else slicing.split(", ")
        ids = scene.images.filter(True, *(pl.col(key).eq_missing(rows[key][0]) for key in keys))["id"]
        assert values(rows) == stats(scene.pycocotools(imgIds=ids.to_list()))
        assert rows["n_images"].unique().item() == len(ids)


def test_a_class_of_a_slice_equals_pycocotools(make_scene):
    scene = make_scene(23)
    options = {"images": scene.images, "by": "camera", "per_class": True}
    table = evaluate(scene.truths, scene.detections, box_format="xywh", **options)
    assert_frame_equal(table, table.sort("camera", "class", maintain_order=True))
    assert set(table["camera"]) == set(scene.images["camera"])
    for (camera, label), rows in table.group_by("camera", "class"):
        ids = scene.images.filter(camera=camera)["id"].to_list()
        assert values(rows) == stats(scene.pycocotools(imgIds=ids, catIds=[label]))


@pytest.mark.parametrize("x_steps", [1, 1000])
def test_batches_and_the_search_for_pairs_change_nothing(make_scene, monkeypatch, x_steps):
    scene = make_scene(24)
    whole = evaluate(scene.truths, scene.detections, box_format="xywh")
    monkeypatch.setattr(pairs, "_PAIRS_AT_ONCE", 7)
    monkeypatch.setattr(pairs, "_X_STEPS", x_steps)
    monkeypatch.setattr(matching, "_DETECTIONS_AT_ONCE", 20)
    assert_frame_equal(evaluate(scene.truths, scene.detections, box_format="xywh"), whole, check_exact=True)


def devkit_average_precision(scene, label, threshold):
    """VOC's procedure as a plain loop, with crowds as difficult boxes."""

    def overlap(a, b):
        sides = [min(a[i] + a[i + 2], b[i] + b[i + 2]) + 1 - max(a[i], b[i]) for i in (0, 1)]
        shared = max(sides[0], 0) * max(sides[1], 0)
        return shared / ((a[2] + 1) * (a[3] + 1) + (b[2] + 1) * (b[3] + 1) - shared)

    truths = [box for box in scene.truth_list if box["category_id"] == label]
    found = [box for box in scene.detection_list if box["category_id"] == label]
    taken, hits = set(), []
    for box in sorted(found, key=lambda box: (-box["score"], box["image_id"])):
        near = [(overlap(box["bbox"], t["bbox"]), t) for t in truths if t["image_id"] == box["image_id"]]
        iou, best = max(near, key=lambda pair: pair[0], default=(0, None))
        if iou < threshold:
            hits.append(False)
        elif not best["iscrowd"]:
            hits.append(best["id"] not in taken)
            taken.add(best["id"])
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[hits].sum() / sum(not box["iscrowd"] for box in truths)


@pytest.mark.parametrize("seed", [1, 4, 6])
def test_voc_equals_a_plain_loop(make_scene, seed):
    scene = make_scene(seed, n_classes=1)
    table = evaluate(scene.truths, scene.detections, box_format="xywh", protocol="voc")
    expected = devkit_average_precision(scene, 0, 0.5)
    assert values(table) == exactly({"AP": expected, "AP50": expected})


@given(
    st.lists(
        st.tuples(*[st.floats(-1e3, 1e3)] * 2, *[st.floats(0.1, 200)] * 2).map(list), min_size=1, max_size=9
    ).filter(lambda boxes: np.max(boxes) > 1),
    st.sampled_from(["coco", "voc11"]),
)
def test_a_perfect_detector_scores_exactly_one(boxes, protocol):
    truths = (
        pl.DataFrame({"bbox": boxes}).with_row_index("image_id").with_columns(category_id=pl.row_index() % 3)
    )
    table = evaluate(truths, truths.with_columns(score=0.5), box_format="xywh", protocol=protocol)
    assert set(table["value"].drop_nulls()) == {1.0}


def test_slices_without_truths_are_null(truths, detections, images):
    table = evaluate(truths, detections, box_format="xywh", images=images, by="light").filter(metric="AP")
    assert table.select("light", "value", "support", "n_images", "n_classes").rows() == [
        ("day", 1.0, 2, 1, 2),
        ("dusk", None, 0, 1, 0),
        ("night", 0.0, 1, 1, 1),
    ]
