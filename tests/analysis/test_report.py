import numpy as np
import pytest

from benchmarks import browser
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.views import report
from fastseg.views.preview import preview
from tests.analysis.shapes import boxes, tube

HOSTILE = '</script><img src=x onerror="window.hit=1">{{7*7}} &amp; é'
COUNT_COLOUR = """([red, green, blue]) => [...document.querySelectorAll('#planes canvas')].map(canvas => {
    const data = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
    const matches = (value, at) => at % 4 == 0 && value == red && data[at + 1] == green && data[at + 2] == blue;
    return data.filter(matches).length;
})"""
FIRST_COLOUR = [255, 92, 92]


@pytest.fixture(scope="module")
def chromium():
    if not browser.available():
        pytest.skip("needs chromium on PATH, and playwright")
    with browser.chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a #1 100%.html"
    mask = tube(10, 20, length=60, caps=True)
    image = Volume(np.where(mask.array, 180.0, 40.0), mask.affine)
    masks = Segmentation.from_labels(mask, {1: HOSTILE})
    reference = Segmentation.from_labels(Volume(np.roll(mask.array, 5, 0), mask.affine), {1: HOSTILE})
    report.write_case(report.asset_folder(path), HOSTILE, image, masks, reference)
    report.write_case(report.asset_folder(path), "007", None, masks, tube=False)
    rows = [{"case": f"scan {n}", "status": "ok", "quality": 0.9 + n / 1e5, "hd95_mm": n} for n in range(1997)]
    rows += [
        {"case": "007", "status": "ok", "quality": "0.8", "hd95_mm": ""},
        {"case": "lost", "status": "failed", "reason": "unreadable", "quality": 0.7, "hd95_mm": np.inf},
        {"case": HOSTILE, "status": "failed", "reason": HOSTILE, "quality": 0.1, "hd95_mm": np.nan, HOSTILE: 1},
    ]
    return report.write_page(path, rows, title=HOSTILE)


@pytest.fixture
def tab(chromium, page):
    tab = chromium.new_page(offline=True)
    tab.requested, errors = [], []
    tab.on("request", lambda request: tab.requested.append(request.url))
    tab.on("pageerror", errors.append)
    tab.goto(page.as_uri())
    tab.wait_for_selector("#pictures")
    yield tab
    tab.close()
    assert not errors


def cases(tab):
    return tab.locator("#cases tbody td:first-child").all_text_contents()


def test_it_opens_on_the_worst_case_and_loads_no_other(tab):
    assert cases(tab)[:4] == [HOSTILE, "lost", "007", "scan 0"]
    assert len(cases(tab)) == 100
    assert tab.text_content("#counts") == "2000 cases2 failed1998 ok"
    assert [url[:5] for url in tab.requested] == ["file:", "file:"]


def test_names_stay_text(tab):
    assert tab.title() == tab.text_content("#name") == tab.text_content("#profiles strong") == HOSTILE
    assert tab.evaluate("[window.hit, document.images.length]") == [None, 0]


def test_sorting_filtering_and_paging(tab):
    heading = tab.get_by_role("button", name="hd95 (mm)")
    heading.click()
    assert cases(tab)[:12] == [f"scan {n}" for n in range(12)]
    heading.click()
    assert cases(tab)[:2] == ["lost", "scan 1996"]
    heading.click()
    tab.click("#next")
    assert cases(tab)[0] == "scan 97"
    tab.fill("#filter", "UNREAD")
    assert cases(tab) == ["lost"]
    assert "no pictures" in tab.text_content("#message")


def test_contours_are_drawn_in_three_planes_and_follow_the_slice(tab):
    assert min(tab.evaluate(COUNT_COLOUR, FIRST_COLOUR)) > 20
    with_reference = tab.locator("#planes").screenshot()
    tab.get_by_label("reference").uncheck()
    assert tab.locator("#planes").screenshot() != with_reference
    number = tab.locator("#planes figcaption span").nth(1)
    before = int(number.text_content().split()[1])
    tab.click("#name")
    tab.keyboard.press("ArrowRight")
    assert number.text_content() == f"slice {before - 1}"
    tab.get_by_label("axial slice").fill("0")
    assert tab.evaluate(COUNT_COLOUR, FIRST_COLOUR)[0] == 0


def test_only_a_tube_has_a_profile(tab):
    assert tab.locator("#profiles polyline").count() == 3
    assert "perpendicular 20." in tab.text_content("#profiles")
    tab.get_by_role("cell", name="007").click()
    tab.wait_for_selector("text=No scan was given")
    assert tab.locator("#profiles polyline").count() == 0


def test_the_preview_is_the_same_for_any_order_of_axes():
    labels = boxes(((2, 3, 1), (6, 9, 4))).labels
    array = np.random.default_rng(0).uniform(0, 50, labels.shape) + 500.0 * labels.array
    array[20, 20, 10] = np.nan
    directions = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
    plain, turned = (
        preview(Volume(array, labels.affine).aligned_to(to), Segmentation.from_labels(labels.aligned_to(to)))
        for to in (np.eye(3), directions)
    )
    np.testing.assert_array_equal(plain.grey, turned.grey)
    np.testing.assert_array_equal(plain.grey > 128, turned.outlines[0].mask)
    # The box is left, posterior and inferior in the patient: so low and to the right in each picture.
    assert np.argwhere(plain.outlines[0].mask).min(axis=0).tolist() == [8, 15, 18]


def test_a_large_scan_is_thinned_and_keeps_its_place():
    masks = boxes(((100, 40, 4), (380, 60, 8)), shape=(400, 100, 12))
    view = preview(None, masks, longest=180)
    centre = view.grid.to_patient(np.argwhere(view.outlines[0].mask).mean(axis=0))
    assert max(view.grey.shape) <= 180
    np.testing.assert_allclose(centre, [239.5, 49.5, 11], atol=1)
