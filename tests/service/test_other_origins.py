"""Pages on other origins, in Chromium: clip-retrieval's own, and one that nobody listed."""

import json
import mimetypes
import os
from importlib.metadata import distribution

import pytest
from playwright.sync_api import expect

from support import chromium, other_site, server

BASE = "/v1/collections/things"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def served(sixty):
    """The server's client, and the address of clip-retrieval's page, which the server lists."""
    build = distribution("clip-retrieval").locate_file("front/build")

    def front(path):
        if path == "/config.json":  # As `clip-retrieval front` writes it.
            config = {"defaultBackend": f"{client.base_url}/", "defaultIndex": ""}
            return 200, {}, json.dumps(config).encode()
        file = build / (path.partition("?")[0].lstrip("/") or "index.html")
        if not file.is_file():
            return 404, {}, b""
        return 200, {"Content-Type": mimetypes.guess_type(file)[0]}, file.read_bytes()

    with other_site(front) as (address, _):
        settings = {"CROSSLENS_ALLOWED_ORIGINS": address, "CROSSLENS_WRITE_KEY": "w"}
        with server(sixty, env=os.environ | settings) as client:
            yield client, address


def visit(browser, address, client):
    page, ours = browser.new_page(), (f"{address}/", f"{client.base_url}/")
    page.route(lambda url: not url.startswith(ours), lambda route: route.abort())
    page.goto(address)
    return page


def test_clip_retrievals_page_searches_scrolls_and_finds_more_like_this(browser, served):
    client, address = served
    page = visit(browser, address, client)
    expect.set_options(timeout=30_000)
    expect(page.locator("option[value=things]")).to_be_attached()
    page.get_by_label("Hide (near) duplicate images").uncheck()
    page.locator("#searchBar").fill("red")
    page.locator("#searchBar").press("Enter")
    results = client.get(f"{BASE}/search?text=red&k=60").json()["results"]
    captions = [f"picture {each['id'].removesuffix('.png')}" for each in results]
    expect(page.locator("figcaption").first).to_have_text(captions[0])
    page.mouse.wheel(0, 10_000)
    expect(page.locator("figcaption")).to_have_text(captions)
    expect(page.locator("img.pic").last).to_have_js_property("naturalWidth", 48)
    page.locator("figure").nth(50).hover()
    page.locator(".subImageSearch").nth(50).click()
    expect(page.locator("figcaption").first).to_have_text(captions[50])


def test_an_unlisted_page_can_neither_read_nor_embed_what_it_has_no_link_to(browser, served):
    client, _ = served
    link = client.get(f"{BASE}/items/1.png").json()["thumbnail"]
    with other_site(lambda path: (200, {"Content-Type": "text/html"}, b"<p>")) as (address, _):
        page = visit(browser, address, client)
        read = "([url, how]) => fetch(url, how).then((answer) => answer.status, () => 'blocked')"
        writing = {"method": "DELETE", "headers": {"Authorization": "Bearer w"}}
        for path, how in ((BASE, {}), (link, {}), (f"{BASE}/items/1.png", writing)):
            assert page.evaluate(read, [f"{client.base_url}{path}", how]) == "blocked"
        embed = """(src) => {
            const image = Object.assign(new Image(), { src });
            return image.decode().then(() => image.naturalWidth, () => 'blocked');
        }"""
        assert page.evaluate(embed, f"{client.base_url}{link.partition('?')[0]}") == "blocked"
        assert page.evaluate(embed, f"{client.base_url}{link}") == 48
    assert client.get(f"{BASE}/items/1.png").is_success
