import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        launched = driver.chromium.launch(executable_path=program, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens HTML offline, and fails the test if its script does."""
    contexts, errors = [], []

    def opened(html, width=1280, **options):
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 900}, offline=True, **options)
        )
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("data:") or errors.append(request.url))
        page.set_content(html)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors
