import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "dark phone": {
        "viewport": {"width": 360, "height": 640},
        "color_scheme": "dark",
        "is_mobile": True,
    },
}


@pytest.fixture(scope="package")
def tabs():
    """One tab for each of the `SCREENS`, since a new one costs more than most tests do."""
    if not (program := shutil.which("chromium")):
        assert not os.environ.get("CI"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        allowed = ["clipboard-read", "clipboard-write"]
        yield {name: browser.new_page(**one, permissions=allowed) for name, one in SCREENS.items()}


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def opened(tabs, screen):
    """Opens a folder's report. Afterwards, it must have asked for nothing and reported no fault."""
    page, faults, files = tabs[screen], [], []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "request": lambda request: request.url in files or faults.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_report(folder, view="", afresh=False):
        files.append((Path(folder) / "report.html").resolve().as_uri())
        if page.url.startswith(files[-1]) and not afresh:  # Loading is most of a test's cost.
            page.evaluate("(url) => { scrollTo(0, 0); location.assign(url) }", f"#{view}")
        else:
            if afresh:
                page.goto("about:blank")
            page.goto(files[-1] + (f"#{view}" if view else ""))
        return page

    yield open_report
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    page.set_viewport_size(SCREENS[screen]["viewport"])
    assert faults == []
