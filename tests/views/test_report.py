"""The report, in Chromium."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import browser
from fastseg.core.palette import hex_colour
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.io.tables import read_csv
from fastseg.views import report
from tests.analysis.shapes import boxes, tube

HOSTILE = '</script><img src=x onerror="window.hit=1">{{7*7}} &amp; é'
LONG = "Hospital_North_retrospective_arm_B_second_reading_patient_"
COUNT_COLOUR = """([red, green, blue]) => [...document.querySelectorAll('#planes canvas')].map(canvas => {
    const data = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
    const near = (at, wanted) => Math.abs(data[at] - wanted) < 12;
    let count = 0;
    for (let at = 0; at < data.length; at += 4) count += near(at, red) && near(at + 1, green) && near(at + 2, blue);
    return count;
})"""


@pytest.fixture(scope="module")
def window():
    if not browser.available():
        pytest.skip("needs chromium on PATH, and playwright")
    with browser.chromium() as opened:
        yield opened.new_page()


def organs(shift=0):
    """A bone and, far from it on every axis, a small soft organ."""
    corners = ((2 + shift, 2, 2), (30, 30, 12)), ((44, 44, 22), (52, 52, 28))
    masks = boxes(*corners, shape=(60, 60, 32), names=["jaw", "stem"])
    return Volume(np.choose(masks.labels.array, [-100, 1200, 30]), masks.grid.affine), masks


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """2,000 rows, one for each case."""
    path = tmp_path_factory.mktemp("report") / "a #1 100%.html"
    folder = report.asset_folder(path)
    mask = tube(10, 20, length=60, bulge=3, caps=True)
    image = Volume(np.where(mask.array, 180.0, -100.0), mask.affine)
    masks = Segmentation.from_labels(mask, {1: HOSTILE})
    reference = Segmentation.from_labels(Volume(np.roll(mask.array, 5, 0), mask.affine), {1: HOSTILE})
    report.write_case(folder, HOSTILE, image, masks, reference, tube=True)
    report.write_case(folder, "007", None, masks, tube=False)
    rows = [{"case": f"scan_{n}", "status": "ok", "quality": 0.9 + n / 1e5, "hd95_mm": n} for n in range(1997)]
    rows += [
        {"case": "007", "status": "ok", "quality": "0.8", "hd95_mm": ""},
        {"case": "=1+1", "status": "failed", "reason": "unreadable", "quality": 0.7, "hd95_mm": np.inf},
        {"case": HOSTILE, "status": "failed", "reason": HOSTILE, "quality": 0.1, "hd95_mm": np.nan, HOSTILE: 1},
    ]
    return report.write_page(path, rows, title=HOSTILE)


def write_scores(path, shift=0):
    """A row for each structure of two cases."""
    rows = []
    for number in (1, 2):
        image, masks = organs(shift if number == 1 else 0)
        report.write_case(report.asset_folder(path), f"{LONG}{number}", image, masks, organs(4)[1], tube=False)
        rows += [{"case": f"{LONG}{number}", "structure": name, "status": "ok", "dice": number / 4} for name in masks]
    return report.write_page(path, rows, title="Scores")


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    return write_scores(tmp_path_factory.mktemp("scores") / "scores.html")


@pytest.fixture
def show(window):
    """Opens a page afresh. Any error in its scripts fails the test."""
    errors = []

    def record(error):
        errors.append(error)

    def show(page, address=""):
        window.goto("about:blank")
        window.set_viewport_size({"width": 1200, "height": 800})
        window.goto(page.as_uri() + address)
        if not address:
            window.wait_for_selector("#pictures")
        return window

    window.on("pageerror", record)
    yield show
    window.evaluate("localStorage.clear()")
    window.remove_listener("pageerror", record)
    assert not errors


def cases(tab):
    return tab.locator("#cases tbody tr:first-child td:first-child").all_text_contents()


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def pixels(tab, colour):
    """How many pixels of each plane have the colour."""
    tab.wait_for_selector("#pictures")
    return tab.evaluate(COUNT_COLOUR, list(bytes.fromhex(colour[1:])))


def slices(tab):
    return [int(text.split()[1]) for text in tab.locator("#planes .slice").all_text_contents()]


def over_axial(tab):
    box = tab.locator("#planes canvas").first.bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    tab.mouse.move(*middle)
    return middle


def test_it_opens_on_the_worst_case_and_loads_no_other(show, window, batch):
    requested = []
    window.on("request", lambda request: requested.append(request.url))
    tab = show(batch)
    assert cases(tab)[:4] == [HOSTILE, "=1+1", "007", "scan_0"]
    assert len(cases(tab)) == 100
    assert tab.text_content("#counts") == "2000 cases2 failed1998 ok"
    assert len(requested) <= 2
    assert all(url.startswith("file:") for url in requested)
    assert tab.title() == tab.text_content("#name") == tab.text_content("#profiles strong") == HOSTILE
    assert tab.evaluate("[Boolean(window.hit), document.images.length]") == [False, 0]


def test_sorting_keeps_the_focus_and_the_chosen_case(show, batch):
    tab = show(batch, "#case=scan_3")
    tab.get_by_role("button", name="hd95 (mm)").focus()
    press(tab, "Enter")
    assert cases(tab)[:12] == [f"scan_{n}" for n in range(12)]
    press(tab, "Enter")
    assert tab.text_content("#name") == tab.text_content(".chosen td") == "scan_3"
    assert tab.text_content("#range") == "1901–2000 of 2000"
    press(tab, "Enter")
    tab.click("#next")
    assert cases(tab)[0] == "scan_97"


def test_counts_filter_and_reasons_are_in_view(show, batch):
    tab = show(batch)
    tab.get_by_role("button", name="2 failed").click()
    assert cases(tab) == [HOSTILE, "=1+1"]
    reason, frame = (tab.locator(part).last.bounding_box() for part in (".reason", ".scroller"))
    assert frame["x"] <= reason["x"] <= reason["x"] + reason["width"] <= frame["x"] + frame["width"]
    tab.get_by_role("button", name="2 failed").click()
    assert len(cases(tab)) == 100


def test_search_forgives_and_never_leaves_another_patient(show, batch):
    tab = show(batch)
    for text in (
        "  SCAN 1996 ",
        "scan_1996.nii.gz",
        '"C:\\data\\scan_1996_0000.nii.gz"',
        "scan-1996.seg.nrrd",
        "ok 1996",
    ):
        tab.fill("#filter", text)
        assert cases(tab) == ["scan_1996"]
    tab.fill("#filter", "nobody")
    assert (cases(tab), tab.text_content("#name"), tab.text_content("#figures")) == ([], "", "")
    assert tab.is_hidden("#pictures")
    assert tab.is_hidden("#review")
    tab.fill("#filter", "")
    tab.wait_for_selector("#pictures")
    assert tab.text_content("#name") == HOSTILE


def test_the_address_names_the_case(show, batch):
    tab = show(batch)
    press(tab, "ArrowDown", "ArrowDown")
    tab.wait_for_function("location.hash == '#case=007'")
    tab.reload()
    tab.wait_for_selector("text=No scan was given")
    assert tab.text_content("#name") == "007"
    assert tab.locator("#profiles polyline").count() == 0
    tab = show(batch, "#case=nobody")
    assert tab.text_content("#message") == "This report has no row for nobody."
    assert tab.is_hidden("#pictures")


def test_a_review_by_key_survives_a_reload_and_downloads_as_text(show, batch):
    tab = show(batch)
    note = '=cmd("a, r"); é'
    press(tab, "n")
    tab.keyboard.type(note)
    press(tab, "Enter", "r", "a", "a", "ArrowUp", "u")
    tab.reload()
    assert tab.text_content("#progress") == "1998 to review1 accepted1 rejected"
    with tab.expect_download() as download:
        tab.click("#download")
    path = Path(download.value.path())
    rows = [(row["case"], row["verdict"], row["note"]) for row in read_csv(path, ["case"])]
    assert rows[:3] == [(HOSTILE, "rejected", note), ("=1+1", "accepted", ""), ("007", "", "")]
    assert len(rows) == 2000
    assert not re.search(r'(^|[,\n])"?=', path.read_text("utf-8"))
    tab.get_by_role("button", name="1 rejected").click()
    assert (cases(tab), tab.input_value("#note")) == ([HOSTILE], note)


def test_a_verdict_does_not_pass_to_a_new_result(show, tmp_path):
    tab = show(write_scores(tmp_path / "scores.html"))
    tab.fill("#note", "thin")
    press(tab, "Enter", *"aaaa")
    tab = show(write_scores(tmp_path / "scores.html", shift=1))
    assert tab.text_content("#progress") == "2 to review2 accepted0 rejected"
    assert tab.is_visible("#outdated")
    assert tab.input_value("#note") == "thin"


def test_a_row_opens_on_its_own_structure_in_its_own_window(show, scores):
    tab = show(scores)
    assert min(pixels(tab, hex_colour(1))) > 100
    assert float(tab.input_value("#width")) > 1200
    press(tab, "ArrowDown")
    assert min(pixels(tab, hex_colour(2))) > 20
    assert float(tab.input_value("#width")) < 200
    tab.get_by_label("axial slice").fill("0")
    assert pixels(tab, hex_colour(2))[0] == 0


def test_a_batchs_row_opens_on_the_doubtful_structure_or_the_clicked_one(show, tmp_path):
    report.write_case(report.asset_folder(tmp_path / "a.html"), "a", *organs(), tube=False)
    row = {"case": "a", "status": "ok", "quality_jaw": 0.9, "quality_stem": 0.8}
    tab = show(report.write_page(tmp_path / "a.html", [row], title=""))
    assert tab.input_value("#structure") == "stem"
    tab.get_by_role("cell", name="0.900").click()
    assert tab.input_value("#structure") == "jaw"
    tab = show(report.write_page(tmp_path / "a.html", [row | {"status": "edited"}], title=""), "#a")
    assert tab.text_content("#message") == "This case has no pictures."


def test_contour_boxes_keep_their_state_and_focus_on_the_next_case(show, scores):
    tab = show(scores)
    press(tab, "w")
    white = pixels(tab, "#ffffff")[0]
    assert white > 10_000  # the soft-tissue window turns bone white
    tab.get_by_label("reference").uncheck()
    assert pixels(tab, "#ffffff")[0] - white > 200  # the reference's dark edge showed on it
    tab.get_by_role("checkbox", name="jaw").uncheck()
    press(tab, "ArrowDown", "ArrowDown")
    assert pixels(tab, hex_colour(1)) == [0, 0, 0]
    assert tab.input_value("#preset") == "soft tissue"
    press(tab, "Space")
    assert min(pixels(tab, hex_colour(1))) > 100


def test_zoom_pan_and_window(show, scores):
    tab = show(scores, "#structure=stem")
    outline = pixels(tab, hex_colour(2))[0]
    press(tab, "+", "+", "+")
    assert pixels(tab, hex_colour(2))[0] > 1.5 * outline
    x, y = over_axial(tab)
    before = slices(tab)
    tab.mouse.down()
    tab.mouse.move(x - 550, y, steps=2)
    tab.mouse.up()
    assert (pixels(tab, hex_colour(2))[0], slices(tab)) == (0, before)
    press(tab, "0")
    assert pixels(tab, hex_colour(2))[0] == outline
    width = float(tab.input_value("#width"))
    over_axial(tab)
    tab.mouse.down(button="right")
    tab.mouse.move(x + 100, y)
    tab.mouse.up(button="right")
    assert float(tab.input_value("#width")) > 1.5 * width
    for name, value in (("#level", "-100"), ("#width", "1000")):
        tab.fill(name, value)
        press(tab, "Enter")
    assert pixels(tab, "#808080")[0] > 50_000


def test_the_wheel_follows_the_distance_scrolled(show, scores):
    tab = show(scores)
    first = slices(tab)[0]
    canvas = tab.locator("#planes canvas").first
    for _ in range(20):
        canvas.dispatch_event("wheel", {"deltaY": 5})
    assert slices(tab)[0] == first - 1
    canvas.dispatch_event("wheel", {"deltaY": -400})
    assert slices(tab)[0] == first + 3
    canvas.dispatch_event("wheel", {"deltaY": 3, "deltaMode": 1})
    press(tab, "ArrowRight")
    assert slices(tab)[0] == first + 1


def test_a_tube_has_a_diameter_column_and_a_marker(show, batch):
    tab = show(batch)
    tab.get_by_role("button", name="diameter (mm)").click()
    column = tab.locator("#cases th").all_text_contents().index("diameter (mm)")
    assert float(tab.locator("#cases tbody td").nth(column).text_content()) == pytest.approx(26, abs=0.6)
    assert tab.locator("#profiles polyline").count() == 3
    assert float(tab.text_content(".reading").split()[1]) == pytest.approx(26, abs=0.6)
    at_peak = tab.get_attribute(".marker", "d")
    press(tab, *["ArrowRight"] * 10)
    assert tab.get_attribute(".marker", "d") != at_peak
    tab.focus(".chart")
    press(tab, "Enter")
    assert tab.get_attribute(".marker", "d") == at_peak
    press(tab, "s")
    assert tab.locator("#profiles polyline").count() == 0


def test_a_narrow_screen_stacks_the_planes_and_shows_whole_names(show, scores):
    tab = show(scores)
    tab.set_viewport_size({"width": 400, "height": 800})
    frames = [canvas.bounding_box() for canvas in tab.locator("#planes canvas").all()]
    assert len({frame["x"] for frame in frames}) == 1
    assert min(frame["width"] for frame in frames) > 320
    fits = "element => element.scrollWidth <= element.clientWidth"
    assert tab.locator("html").evaluate(fits)
    assert tab.locator("#cases .text").first.evaluate(fits)
