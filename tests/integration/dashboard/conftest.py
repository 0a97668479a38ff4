import pytest
from support.browser import chromium, new_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, space):
    with new_page(browser) as page:
        yield page
