import dataclasses
import shutil
import subprocess

import pytest

from mnist_sweep.analysis.conditions import parse_conditions
from mnist_sweep.report.views import render_summary_views
from tests.report.simulation import DIGITS, simulate_grid, simulate_seeds, write_sweep

MARKUP = '<img src="x"></script><script>document.title = "ran"</script>'
COMMAND = f"mnist-sweep -m model.width=9,10,100 'name={MARKUP}'"
PHONE = {"width": 360, "height": 700}

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api", reason="the page's tests need Playwright")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("the page's tests need Chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        arguments = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


def write_report(results):
    path = results.stores[0].root / "report.html"
    path.write_bytes(dict(render_summary_views(results))[path.name])
    return path


def open_page(browser, path):
    """Yield the open report. A test fails if it logs anything or requests another file."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, messages, urls = context.new_page(), [], set()
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", messages.append)
    page.on("request", lambda request: urls.add(request.url))
    page.goto(path.as_uri())
    yield page
    context.close()
    assert (messages, urls) == ([], {path.as_uri()})


@pytest.fixture(scope="module")
def small_results(tmp_path_factory):
    data = dataclasses.replace(DIGITS, name="<i>d</i>", classes=("<i>a</i>", "b", "c", "d"))
    trials = simulate_seeds([0.091, 0.092], {"model.width": 9}, data=data)
    trials += simulate_seeds([0.935, 0.96], {"model.width": 10}, data=data)
    trials += simulate_seeds([0.5, "failed"], {"model.width": 100}, data=data, message=MARKUP)
    results = write_sweep(tmp_path_factory.mktemp("small"), trials, command=COMMAND)
    write_report(results)
    return results


@pytest.fixture(scope="module")
def shared_page(browser, small_results):
    yield from open_page(browser, small_results.stores[0].root / "report.html")


@pytest.fixture
def page(shared_page, small_results):
    shared_page.goto("about:blank")
    shared_page.goto((small_results.stores[0].root / "report.html").as_uri())
    return shared_page


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    values = {"optimizer": ["adam", "sgd"], "lr": [0.001, 0.01, 0.1], "batch_size": [16, 64, 256]}
    return write_report(write_sweep(tmp_path_factory.mktemp("large"), simulate_grid(values)))


@pytest.fixture
def large_page(browser, large_report):
    yield from open_page(browser, large_report)


def get_column(page, heading):
    number = page.locator("#trials th").all_text_contents().index(heading) + 1
    return page.locator(f"#trials tbody tr:visible td:nth-child({number})").all_text_contents()


def test_the_effects_lead_with_the_verdict_and_the_command_on_the_first_screen(page):
    assert page.locator("figure").first.get_attribute("data-name") == "effects"
    assert "94.75" in page.locator(".verdict").text_content()
    assert page.locator("pre").last.text_content() == COMMAND
    assert page.locator("pre").last.bounding_box()["y"] < page.viewport_size["height"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


def test_the_copy_button_copies_its_command(page):
    page.locator(".copy").last.click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == COMMAND


def test_each_class_has_its_recall_and_its_row_of_the_confusion_matrix(page):
    recall_table = page.locator("h2:text('Classes') ~ .scroll table")
    assert "recall" in recall_table.locator("thead").text_content()
    assert recall_table.locator("tbody tr").count() == 4
    rows = page.locator(".confusion tr + tr").all()
    counts = [[int(text or 0) for text in row.locator("td").all_text_contents()] for row in rows]
    assert [sum(row) for row in counts] == [250] * 4
    assert sum(row[index] for index, row in enumerate(counts)) == 960


def test_numbers_sort_as_numbers_in_both_directions_with_empty_cells_last(page):
    page.get_by_role("button", name="model.width").click()
    assert get_column(page, "model.width") == ["9", "9", "10", "10", "100", "100"]
    for _ in range(2):
        page.get_by_role("button", name="val_acc").click()
    assert get_column(page, "val_acc %") == ["96.00", "93.50", "50.00", "9.20", "9.10", ""]


@pytest.mark.parametrize(
    ("query", "expected_count"),
    [
        ("model.width=10", 2),
        ("lr=1e-3", 6),
        ("parameters=694", 2),  # (64 + 1) * 10 + (10 + 1) * 4
        ("val_acc=0.935", 1),
        ("epochs=5", 6),
        ("seed=0,1", 6),
        ("seed=1.0 status=complete", 2),
        ("model.hidden=[100]", 2),
        ("drop_last=false", 6),
        ("val_acc=null", 1),
    ],
)
def test_the_filter_selects_the_trials_that_where_selects(
    shared_page, small_results, query, expected_count
):
    shared_page.get_by_role("searchbox").fill(query)
    records = small_results.records
    conditions = parse_conditions(query.split(), records)
    expected_ids = {x.id for x in records if all(y.matches_trial(x) for y in conditions)}
    assert set(get_column(shared_page, "trial")) == expected_ids
    assert shared_page.get_by_role("status").text_content() == f"{expected_count} of 6"


def test_a_word_matches_anywhere_in_a_row_after_sorting_too(page):
    page.get_by_role("button", name="val_acc").click()
    page.get_by_role("searchbox").fill("COMPLETE seed=1")
    assert get_column(page, "val_acc %") == ["9.20", "96.00"]


@pytest.mark.parametrize(
    ("query", "expected_hint"),
    [
        ("width=10", "no trial has the key width; try model.width"),
        ("constructor=1", "no trial has the key constructor"),
        ("model.width=11", "model.width has the values 10, 100, 9"),
    ],
)
def test_the_filter_says_why_nothing_matches(shared_page, query, expected_hint):
    shared_page.get_by_role("searchbox").fill(query)
    assert f"0 of 6: {expected_hint}" in shared_page.get_by_role("status").text_content()


def test_the_filter_still_applies_after_back(page):
    page.get_by_role("searchbox").fill("model.width=9 seed=1")
    page.goto("about:blank")
    page.go_back()
    assert page.get_by_role("searchbox").input_value() == "model.width=9 seed=1"
    assert get_column(page, "val_acc %") == ["9.20"]


def test_user_text_stays_text(page):
    assert MARKUP in get_column(page, "message")
    assert MARKUP in page.locator(".findings").text_content()
    assert page.title() != "ran"
    assert page.locator("i").count() == 0


@pytest.mark.parametrize(("scheme", "is_bright"), [("dark", False), ("light", True)])
def test_the_page_follows_the_color_scheme(shared_page, scheme, is_bright):
    shared_page.emulate_media(color_scheme=scheme)
    red = shared_page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) > 128) == is_bright


def test_sorting_scrolls_to_the_first_row(large_page):
    container = large_page.locator(".scroll:has(#trials)")
    assert container.evaluate("element => (element.scrollTop = 300, element.scrollTop)") == 300
    large_page.get_by_role("button", name="val_acc").dispatch_event("click")
    assert container.evaluate("element => element.scrollTop") == 0


def test_every_cell_and_every_facet_fits_the_width_of_a_phone(large_page):
    large_page.set_viewport_size(PHONE)
    assert large_page.locator("[data-name=result] img:not(.legend)").count() == 3
    right_edges = large_page.locator("td, img, pre").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().right)"
    )
    assert max(right_edges) <= PHONE["width"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="reading a PDF needs pdftotext")
def test_printing_keeps_every_trial_and_column(large_page, tmp_path):
    trial_ids = get_column(large_page, "trial")  # the last column
    large_page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert len(trial_ids) == 36
    assert [trial_id for trial_id in trial_ids if trial_id not in text] == []
