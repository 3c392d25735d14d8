"""One review from start to end in Firefox, whose canvas, storage and decoding are its own.

It needs selenium, and Firefox and geckodriver on PATH.
"""

import shutil

import pytest

from fastseg.core.palette import hex_colour
from fastseg.io.tables import read_csv
from tests.views.test_report import COUNT_COLOUR, LONG, write_scores

OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@pytest.fixture
def firefox(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("firefox") or shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("needs Firefox and geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    for name, value in (OFFLINE | {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(1300, 900)
        yield browser


def test_a_review_in_firefox(firefox, tmp_path):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
    from selenium.webdriver.support.wait import WebDriverWait

    def find(selector):
        return firefox.find_element("css selector", selector)

    def pixels(value):
        wait(lambda _: find("#pictures").is_displayed())
        return firefox.execute_script(f"return ({COUNT_COLOUR})(arguments[0])", list(bytes.fromhex(value[1:])))

    wait = WebDriverWait(firefox, 30, 0.05).until
    firefox.get(write_scores(tmp_path / "scores.html").as_uri())
    assert min(pixels(hex_colour(1))) > 100
    ActionChains(firefox).send_keys("w").perform()
    assert pixels("#ffffff")[0] > 10_000
    first = int(find(".slice").text.split()[1])
    ActionChains(firefox).move_to_element(find("canvas")).perform()
    ActionChains(firefox).scroll_from_origin(ScrollOrigin.from_element(find("canvas")), 0, 200).perform()
    wait(lambda _: find(".slice").text == f"slice {first - 2}")

    ActionChains(firefox).send_keys("n", "=too thin", Keys.ENTER, "r", "a").perform()
    wait(lambda _: firefox.current_url.endswith("2&structure=jaw"))
    firefox.refresh()
    assert find("#name").text == f"{LONG}2 · jaw"
    assert find("#rejected").get_attribute("aria-pressed") == "false"
    assert min(pixels(hex_colour(1))) > 100
    find("#download").click()
    saved = tmp_path / "scores_review.csv"
    wait(lambda _: saved.exists() and saved.stat().st_size)
    rows = [(row["verdict"], row["note"]) for row in read_csv(saved, ["case"])]
    assert rows == [("rejected", "=too thin"), ("accepted", ""), ("", ""), ("", "")]
