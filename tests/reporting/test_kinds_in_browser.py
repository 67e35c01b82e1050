"""Each kind of page on a phone, on a desktop and on paper."""

import polars as pl
import pytest

import polars_eval as pe
from tests.reporting.kinds import KINDS
from tests.reporting.test_browser import A4_WIDTH, LAYOUT, browser, visit  # noqa: F401

pytestmark = pytest.mark.browser

# The cells that do not lie under their column's heading.
ASTRAY = """() => [...document.querySelectorAll(".numbers td")].filter((cell) => {
  if (!cell.checkVisibility()) return false;
  const heading = cell.closest("table").tHead.rows[0].cells[cell.cellIndex].getBoundingClientRect();
  const box = cell.getBoundingClientRect();
  return !heading.width || Math.abs(box.left - heading.left) + Math.abs(box.right - heading.right) > 2;
}).map((cell) => cell.textContent)"""


@pytest.mark.parametrize("width", [360, 1920])
@pytest.mark.parametrize("kind", KINDS)
def test_a_page_is_readable_and_accessible_and_prints_every_row(kind, width, visit):  # noqa: F811
    from axe_playwright_python.sync_playwright import Axe

    page = visit(KINDS[kind]().save, width=width)
    assert page.locator("#overall figure").bounding_box()["y"] < 300
    assert (page.evaluate(LAYOUT), page.evaluate(ASTRAY)) == ([], [])
    violations = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
    page.evaluate("addEventListener('resize', (event) => event.stopImmediatePropagation(), true)")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    assert (page.evaluate(LAYOUT), page.evaluate(ASTRAY)) == ([], [])
    for rows in ("tbody tr", "mark", ".sentences li"):
        assert page.locator(f"{rows}:visible").count() == page.locator(rows).count()


def test_slices_are_found_by_flag_or_without_accents_and_sort_naturally(visit):  # noqa: F811
    page = visit(KINDS["weights"]().save)
    names, search = page.locator("#slices tbody th:visible"), page.locator("#slices input")
    assert names.first.inner_text() == "Zürich"
    for words in ("fail", "worse", "zurich"):
        search.fill(words)
        assert names.all_inner_texts() == ["Zürich"]
    search.fill("")
    page.locator("#slices thead button").first.click()
    assert names.all_inner_texts()[:3] == ["1", "2", "3"]


def test_back_returns_from_an_inner_link(visit):  # noqa: F811
    page = visit(KINDS["regression"]().save)
    start = page.url
    page.get_by_role("link", name="Slices").click()
    page.go_back()
    assert page.url == start


@pytest.mark.parametrize("count", [3, 6])
def test_the_table_of_several_classifiers_does_not_scroll_on_a_desktop(count, predictions, visit):  # noqa: F811
    models = {f"model {k}": pl.col("s") > 0.3 + k / 20 for k in range(count)}
    page = visit(pe.report(predictions, "y", y_pred=models).save, width=1024)
    assert page.locator("#overall .lookup .wide").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_the_leaderboard_does_not_scroll_on_a_phone(predictions, visit):  # noqa: F811
    models = {f"gradient_boosted_{k}": pl.col("s") > 0.3 + k / 20 for k in range(5)}
    page = visit(pe.report(predictions, "y", y_pred=models, metrics="accuracy").save, width=360)
    for place in ("#overall figure .wide", "#models .lookup .wide"):
        assert page.locator(place).first.evaluate("box => box.scrollWidth - box.clientWidth") == 0


@pytest.mark.parametrize("count", [3, 6])
def test_the_tables_of_many_models_and_metrics_do_not_scroll_on_a_phone(count, predictions, visit):  # noqa: F811
    models = {f"gradient_boosted_{k}": pl.col("s") > 0.3 + k / 20 for k in range(count)}
    page = visit(pe.report(predictions, "y", y_pred=models).save, width=360)
    for box in page.locator(":is(#overall, #models) .lookup .wide").all():
        assert box.evaluate("box => box.scrollWidth - box.clientWidth") == 0
    page.locator("#models select").last.select_option(label="Recall")
    headings = page.locator("#models thead").last.locator("th")
    assert headings.filter(visible=True).all_inner_texts() == ["Difference", "Recall"]
    assert page.evaluate(ASTRAY) == []
    page.emulate_media(media="print")
    assert headings.filter(visible=True).count() == headings.count()
