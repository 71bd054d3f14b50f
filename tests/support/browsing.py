"""Fixtures for the pages. The tests of a file share one browser and one server."""

import socket
import threading

import pytest

from support.history import TOKEN


@pytest.fixture(scope="module")
def browser():
    from support.browser import chromium  # selenium is slow to import

    with chromium() as driver:
        yield driver


@pytest.fixture
def page(browser):
    from support.browser import Page, complaints

    page = Page(browser)
    page.emulate()
    yield page
    assert complaints(browser) == []


@pytest.fixture(scope="module")
def server_url():
    """The server runs in this process, and so serves the history of whichever test is running."""
    import uvicorn

    from ringcheck.server.access import Access
    from ringcheck.server.app import make_app

    app = make_app(Access(TOKEN, open_to_read=True), 1 << 20)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        yield url
        server.should_exit = server.force_exit = True
        thread.join()
