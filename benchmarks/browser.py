"""Headless browsers, for timing and testing the report. They make no connections of their own."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

CHROMIUM_DISABLED = "gpu", "quic", "background-networking", "component-update", "sync"
FIREFOX_PREFERENCES: dict[str, str | float | bool] = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
}


def available(program: str = "chromium") -> bool:
    return bool(shutil.which(program) and find_spec("playwright"))


@contextmanager
def launched(program: str = "chromium") -> Iterator[Browser]:
    """`program` is the name on PATH of a Chromium or a Firefox."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        path = shutil.which(program)
        if "firefox" in program:  # the channel drives an ordinary Firefox, through WebDriver BiDi
            browser = driver.firefox.launch(
                channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_PREFERENCES
            )
        else:
            arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in CHROMIUM_DISABLED)]
            browser = driver.chromium.launch(executable_path=path, args=arguments)
        try:
            yield browser
        finally:
            browser.close()
