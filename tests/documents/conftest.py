import pytest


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
