"""The rendered book, in headless Chromium with no network."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

import pytest
import yaml
from playwright.sync_api import sync_playwright

from mmm_lib.batch.render import render

ROOT = Path(__file__).parents[2]
TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(page["file"] for part in TOC["parts"] for page in part["chapters"])]
PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        if os.environ.get("MMM_REQUIRE_DATA"):
            pytest.fail("MMM_REQUIRE_DATA is set, and chromium is not on PATH")
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched.new_context(offline=True, viewport=PHONE)


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("html")
    render(ROOT, ROOT / "notebooks", folder)
    return folder


@pytest.fixture
def page(browser):
    with browser.new_page() as opened:
        yield opened


def is_broken(link):
    url = urlparse(link)
    if url.scheme != "file":
        return False
    path = Path(url2pathname(url.path))
    if not path.is_file():
        return True
    return bool(url.fragment) and f'id="{unquote(url.fragment)}"' not in path.read_text("utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(site, page, name):
    problems = []
    page.on("requestfailed", lambda request: problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.goto((site / f"{name}.html").as_uri())
    assert page.locator("article h1").count() == 1

    if formulas := page.locator("article .math").count():
        page.wait_for_function(
            "n => document.querySelectorAll('article .math mjx-container').length == n",
            arg=formulas,
        )
        assert page.locator("mjx-merror").count() == 0

    assert not re.search(r"\{[\w:]+\}`", page.locator("article").inner_text()), "raw MyST role"

    images = page.locator("article img").evaluate_all("xs => xs.map(x => [x.alt, x.naturalWidth])")
    assert all(alt and width for alt, width in images)
    links = page.locator("a[href]").evaluate_all("xs => xs.map(x => x.href)")
    assert not list(filter(is_broken, set(links)))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert not problems

    if name.startswith("notebooks/"):
        assert images
        assert any(link.endswith(f"{name}.ipynb") for link in links), "no download button"


def test_the_first_page_shows_the_main_result(site, page):
    page.goto((site / "index.html").as_uri())
    page.locator("article figure img").wait_for()
    assert page.locator("article .sd-card").count() == 3


def test_search_finds_haufe(site, page):
    page.goto(f"{(site / 'search.html').as_uri()}?q=Haufe")
    page.locator("#search-results a[href*='12_phenotypes_and_claims']").first.wait_for()
