"""Pages as Chromium shows them."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import polars_eval as pe

pytestmark = pytest.mark.browser

LABEL = "</script><b>x"
BINARY = {"y_true": "y", "y_score": "s", "threshold": 0.5}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "these tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens what `write` writes. The test fails on any other request, console warning or error."""
    path, page, trouble = tmp_path / "page.html", browser.new_page(offline=True), []
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def open_page(write, ready="body[data-ready]", width=1200):
        write(path)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_selector(ready)
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_slider_moves_the_matrix_the_rates_and_the_point_as_evaluate_does(weight, predictions, visit):
    page = visit(pe.report(predictions, **BINARY, by="region", sample_weight=weight).save)
    slider, seen = page.get_by_role("slider"), []
    for key in ("Shift", "ArrowRight", "PageUp", "PageUp", "Home", "PageUp"):
        slider.press(key)
        shown = {
            place.get_attribute("data-shows"): float(
                place.inner_text().replace(",", "").replace("undefined", "nan")
            )
            for place in page.locator("[data-shows]").all()
        }
        seen.append(shown.pop("threshold"))
        table = pe.evaluate(
            predictions, "y", y_score="s", threshold=seen[-1], metrics=list(shown), sample_weight=weight
        )
        expected = dict(table.select("metric", table["value"].fill_null(float("nan"))).rows())
        assert weight or all(shown[cell] == expected[cell] for cell in ("tp", "fp", "fn", "tn"))
        assert shown == pytest.approx(expected, rel=6e-4, abs=6e-4, nan_ok=True)
        place = page.get_by_label("The slider's threshold").locator("xpath=descendant-or-self::*[@d]")
        x, y = map(float, place.get_attribute("transform").removeprefix("translate(")[:-1].split(","))
        assert (x / 300, 1 - y / 300) == pytest.approx((expected["fpr"], expected["recall"]))
    assert (seen[0], len(set(seen))) == (0.5, 6)
    assert "chosen on validation data" in page.locator("#threshold").inner_text()


@pytest.mark.parametrize(
    "options",
    [
        BINARY | {"y_score": {LABEL: "s", "old": "old"}},
        {"y_true": "animal", "y_score": "odds"},
        {"y_true": "price", "y_pred": "estimate"},
    ],
    ids=["models", "classes", "regression"],
)
def test_every_chart_is_drawn_within_a_phones_width_and_labels_stay_text(options, predictions, visit):
    page = visit(pe.report(predictions, **options, by="region", title=LABEL).save, width=375)
    assert page.locator("figure svg").count() == page.locator("figure").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("h1").inner_text() == LABEL
    assert LABEL in page.locator("#slices svg text").all_text_contents()
    assert page.locator("b:not([data-shows])").count() == 0


def test_one_class_is_drawn_without_trouble(predictions, visit):
    page = visit(pe.report(predictions.filter("y"), **BINARY, by="region").save)
    assert page.locator("[data-shows=fpr]").inner_text() == "undefined"


def test_a_notebook_gets_a_working_page_in_a_frame(predictions, visit):
    cell = pe.report(predictions, **BINARY)._repr_html_()
    frame = visit(
        lambda path: path.write_text(f"<meta charset=utf-8>{cell}", "utf-8"), "iframe"
    ).frame_locator("iframe")
    frame.locator("body[data-ready]").wait_for()
    frame.get_by_role("slider").press("Home")
    assert frame.locator("[data-shows=recall]").inner_text() == "1.000"


def test_a_saved_chart_opens_offline_and_its_tooltip_shows_a_label_as_text(predictions, visit):
    table = pe.evaluate(predictions.filter(region=LABEL), **BINARY, metrics="recall", by="region")
    page = visit(lambda path: pe.plot.save(pe.plot.estimates(table), path), "svg")
    page.locator(".mark-symbol.role-mark path").hover()
    assert LABEL in page.locator("#vg-tooltip-element").inner_text()
    assert page.locator("b").count() == 0
