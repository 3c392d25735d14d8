"""Headless Chromium, for timing and testing the report."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser

FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"


def available() -> bool:
    return bool(shutil.which("chromium") and find_spec("playwright"))


@contextmanager
def chromium() -> Iterator[Browser]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        arguments = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS)]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        try:
            yield browser
        finally:
            browser.close()
