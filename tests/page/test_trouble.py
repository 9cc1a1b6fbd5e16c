"""Markup in users' data, keys, prefixes, and answers that are not results."""

import json
import os

from playwright.sync_api import expect

from crosslens import Collection
from support import encoded, other_site, picture, server


def test_markup_in_ids_captions_metadata_and_links_stays_text(visit, collections):
    with other_site(lambda path: (200, {}, b"")) as (elsewhere, asked):
        markup = f"""<img src="{elsewhere}/x" onerror="window.ran=1"><b class="injected">'&amp;"""
        name = '<b class="injected">a?b#c%20 & d.png'
        metadata = {markup: markup, "url": f"{elsewhere}/y.png", "long": 2**62 + 1, "width": markup}
        with Collection(collections / "written") as written:
            written.put(name, image=encoded(picture(1)), text=markup, metadata=metadata)
            written.put("note", text=f"{markup}!", metadata=metadata)
        address = {"text": markup, "target": "text", "filter": json.dumps({markup: markup})}
        page = (tab := visit(collection="written", **address)).page
        assert sorted(tab.shown()) == [f"{name}#0", "note"]
        assert sorted(page.locator(".words").all_inner_texts()) == [markup, f"{markup}!"]
        expect(page.locator("#conditions")).to_have_text(f"{markup}: {markup}")
        page.get_by_role("button", name="Filters").click()
        expect(page.locator("summary").first).to_have_text(markup)
        page.keyboard.press("Escape")
        page.locator(".tile:has(img)").click()
        expect(page.locator("#title")).to_have_text(name)
        expect(page.locator("#captions")).to_have_text(markup)
        expect(page.locator("#nearest")).to_have_text(f"{markup}!")
        expect(page.locator("#metadata")).to_contain_text(markup * 2)
        expect(page.locator("#metadata")).to_contain_text(str(2**62 + 1))
        assert page.locator(".injected").count() == 0
        page.goto(f"{tab.origin}/#collection=written&like=<b class=injected>")
        expect(page.locator("#notice")).to_contain_text("no item '<b class=injected>'")
        assert page.evaluate("window.ran") is None
    assert not asked


def test_the_key_is_asked_for_and_stays_out_of_urls_under_a_prefix(visit, collections):
    key = "sésame-42"
    env = os.environ | {"CROSSLENS_API_KEY": key, "CROSSLENS_ROOT_PATH": "/find/it"}
    with server(collections / "things", "--serve-originals", env=env) as client:
        page = (tab := visit(client, "/find/it", text="red")).page
        expect(prompt := page.get_by_role("dialog", name="needs a key")).to_be_visible()
        page.keyboard.press("Escape")
        prompt.get_by_label("Key").fill("wrong")
        page.keyboard.press("Enter")
        expect(prompt).to_contain_text("The server refused that key.")
        prompt.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        best = tab.shown()[0]
        page.reload()
        expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 48)
        page.locator(".tile").first.click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Original").click()
        original = collections / "sources/things" / best
        assert download.value.path().read_bytes() == original.read_bytes()
        urls = [page.url, *(request.url for request in tab.requests)]
        assert all("/find/it" in url and "same-42" not in url for url in urls)
        page.get_by_title("Close").click()
        page.get_by_title("Forget the key").click()
        expect(prompt).to_be_visible()


def test_bad_input_gets_the_servers_sentence_and_the_page_goes_on(visit):
    page = (tab := visit(collection="gone")).page
    expect(page.locator("#notice")).to_contain_text("There is no collection 'gone'")
    page.get_by_label("Collection").select_option("things")
    page.set_input_files("#file", {"name": "a.png", "mimeType": "image/png", "buffer": b"nothing"})
    expect(page.locator("#notice")).to_contain_text("The file is not a JPEG")
    assert tab.shown() == []
    page.get_by_role("button", name="Remove a.png").click()
    page.fill("#words", "long " * 50)
    expect(page.get_by_role("status")).to_contain_text("Only the start of the text was read.")
    expect(page.locator("#notice")).to_be_empty()
    assert len(visit(filter='{"cut', sketch="?", weight="x", target="y").shown()) == 40


def test_a_lost_connection_can_be_retried(visit):
    page = (tab := visit()).page
    tab.shown()
    page.context.set_offline(True)
    page.fill("#words", "red")
    expect(page.locator("#notice")).to_contain_text("The server cannot be reached.")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    tab.expect_answer(text="red")


def test_a_proxy_that_sheds_load_is_waited_for(visit):
    page = (tab := visit()).page
    page.route("**/search", lambda route: route.fulfill(status=429, headers={"Retry-After": "1"}))
    page.fill("#words", "red")
    expect(page.get_by_role("status")).to_contain_text("The server is busy")
    page.unroute("**/search")
    tab.expect_answer(text="red")


def test_an_expired_cursor_starts_the_search_again(visit):
    page = (tab := visit(text="red")).page
    first = tab.shown()
    # To another collection, the cursor is one from before a rebuild.
    other = f"{tab.origin}/v1/collections/words/search"
    page.route("**/search", lambda route: route.continue_(url=other), times=1)
    with page.expect_response(lambda response: response.status == 410):
        page.locator(".tile").last.scroll_into_view_if_needed()
    assert tab.shown() == first
    assert ["cursor" in each.post_data for each in tab.searches()] == [False, True, False]
    expect(page.locator("#notice")).to_be_empty()
