import json
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from crosslens import Collection
from made_videos import scene, stills, write_video
from support import chromium, server, write_files

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def collections(tmp_path_factory, tiny, tiny_folder):
    """A folder of collections, with the source of each in sources/."""
    root = tmp_path_factory.mktemp("page")
    rows = [
        {
            "file_name": f"{n}.png",
            "caption": f"picture {n}",
            "rank": n,
            "even": n % 2 == 0,
            "colour": ["red", "green", "blue"][n % 3],
            "day": f"2024-{1 + n // 10:02}-15",
        }
        for n in range(100)
    ]
    files = {f"things/{n}.png": n for n in range(100)} | {
        "things/metadata.jsonl": "\n".join(map(json.dumps, rows)),
        "words.txt": "a dog\na cat\na rocket",
    }
    sources = write_files(root / "sources", files)
    write_video(sources / "films/first.mp4", stills(map(scene, (1, 2, 3)), 4, 5), 5)
    write_video(sources / "films/second.webm", stills(map(scene, (4, 5)), 4, 5), 5)
    for source in sources.iterdir():
        with Collection(root / source.stem, model=tiny_folder, create=True) as collection:
            collection.index(source)
    for name in ("empty", "written"):
        Collection(root / name, model=tiny_folder, create=True).close()
    return root


@pytest.fixture(scope="session")
def site(collections):
    names = ("things", "words", "films", "empty", "written")
    with server(*(collections / name for name in names)) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: no other asyncio loop can run while Playwright's does."""
    with chromium() as launched:
        yield launched


class Visit:
    """A browser tab on a server, and a record of what it did."""

    def __init__(self, page, client):
        self.page, self.client, self.origin = page, client, str(client.base_url).rstrip("/")
        self.requests, self.faults = [], []
        page.context.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and self.faults.append(said.text))

    def searches(self):
        return [request for request in self.requests if request.url.endswith("/search")]

    def shown(self):
        """The ids in the grid, once nothing is being loaded."""
        expect(self.page.locator("#results")).to_have_attribute("aria-busy", "false")
        return self.page.locator(".tile").evaluate_all("all => all.map(tile => tile.dataset.id)")

    def answer(self, collection="things", **query):
        response = self.client.post(f"/v1/collections/{collection}/search", json={"k": 40} | query)
        return response.raise_for_status().json()["results"]

    def expect_ids(self, ids):
        """The grid comes to begin with these."""
        assert ids
        starts = "ids => ids.every((id, n) => grid.children[n]?.dataset.id === id)"
        for _ in range(600):
            if self.page.evaluate(starts, ids):
                break
            self.page.wait_for_timeout(50)
        assert self.shown()[: len(ids)] == ids

    def expect_answer(self, collection="things", **query):
        """The grid comes to show what the HTTP API answers."""
        self.expect_ids([result["id"] for result in self.answer(collection, **query)])


@pytest.fixture
def visit(browser, site):
    """Opens the page. Whatever a test then does must raise no error and stay on the origin."""
    visits = []

    def open_page(client=site, path="/", phone=False, **address):
        size = {"width": 360, "height": 700} if phone else {"width": 1000, "height": 600}
        page = browser.new_page(viewport=size, is_mobile=phone, has_touch=phone)
        visits.append(each := Visit(page, client))
        page.goto(f"{each.origin}{path}#{urlencode(address)}")
        return each

    yield open_page
    for each in visits:
        each.page.close()
    for each in visits:
        assert not each.faults
        own = (f"{each.origin}/", f"blob:{each.origin}/", "data:")
        assert not [request.url for request in each.requests if not request.url.startswith(own)]
