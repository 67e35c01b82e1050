import re

import polars as pl
import pytest

import polars_eval as pe


@pytest.fixture
def matches():
    truths = pl.DataFrame(
        [
            (1, "cat", [10, 10, 20, 20], 0),
            (1, "</b>.dog", [10, 60, 20, 20], 0),
            (1, "cat", [100, 0, 90, 90], 1),
        ],
        schema=["image_id", "category_id", "bbox", "iscrowd"],
        orient="row",
    )
    boxes = [[11, 11, 20, 20], [50, 50, 10, 10], [110, 10, 9, 9], [150, 10, 9, 9], [0, 0, 5, 5]]
    detections = pl.DataFrame(
        {"image_id": [1, 1, 1, 1, 2], "category_id": "cat", "bbox": boxes, "score": 0.9}
    )
    return pe.detection.match(truths, detections, box_format="xywh")


def rectangle(mark):
    """Left, top, width and height in pixels."""
    numbers = re.match(r"M(.*?),(.*?)h(.*?)v(.*?)h", mark.get("d")).groups()
    return pytest.approx(tuple(map(float, numbers)), abs=0.01)


def test_each_box_is_drawn_once_with_y_down_and_one_scale(matches, draw):
    picture = draw(pe.plot.boxes(matches.lazy().filter(image_id=1), size=(240, 120)))
    truths = [rectangle(mark) for mark in picture.marks("rect") if mark.get("stroke-dasharray") == "5,3"]
    assert truths == [(20, 120, 40, 40), (20, 20, 40, 40), (200, 0, 180, 180)]
    assert len(picture.marks("rect")) == 3 + 4
    assert len({mark.get("stroke") for mark in picture.marks("rect")}) == 4
    assert picture.texts() == ["</b>.dog"] + ["cat 0.900"] * 4
    assert "image_id = 1" in picture.words


def test_several_images_are_refused(matches):
    with pytest.raises(ValueError, match=r"holds 2 images.*filter it on `image_id`"):
        pe.plot.boxes(matches)


def test_no_rows_give_a_chart_that_says_so(matches, draw):
    assert "The table has no rows" in draw(pe.plot.boxes(matches.clear())).words


def test_too_many_boxes_are_cut_and_missed_truths_stay(matches, draw, monkeypatch):
    monkeypatch.setenv("POLARS_EVAL_MAX_CHART_POINTS", "1")
    picture = draw(pe.plot.boxes(matches.filter(image_id=1)))
    assert picture.texts() == ["</b>.dog"]
    assert any("Cut to 1 of 5 rows" in word for word in picture.words)


def test_other_tables_and_sizes_are_refused(matches):
    with pytest.raises(ValueError, match=r"pass the result of `pe\.detection\.match`"):
        pe.plot.boxes(matches.drop("truth_box"))
    with pytest.raises(TypeError, match="`size` is 640"):
        pe.plot.boxes(matches, size=640)
    with pytest.raises(ValueError, match="`size` cannot be 0"):
        pe.plot.boxes(matches, size=(0, 480))
