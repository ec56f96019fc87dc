import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def context(browser):
    """Shared, so that plotly.js is compiled once."""
    with browser.new_context(viewport={"width": 1360, "height": 1200}) as shared:
        yield shared


@pytest.fixture
def open_page(context):
    """`open_page(url)`. Script errors, breaches of the content policy and foreign addresses fail."""
    faults = []

    def opened(url):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url)
        )
        page.goto(url)
        return page

    yield opened
    for page in context.pages:
        page.goto("about:blank")
        page.close()
    assert not faults


@pytest.fixture
def page(open_page, server):
    """The page, once its first example is fitted."""
    page = open_page(server)
    expect(page.locator("#curve figcaption")).to_contain_text("fitted mean")
    return page
