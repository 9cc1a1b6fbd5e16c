"""Moving through results: scrolling, the detail view, filters, collections and the keyboard."""

import re

from pen import drag_finger
from playwright.sync_api import expect


def scroll_to_the_end(tab, count):
    for _ in range(100):
        if len(tab.shown()) >= count:
            break
        tab.page.evaluate("scrollTo(0, document.body.scrollHeight)")
        tab.page.wait_for_timeout(100)
    return tab.shown()


def test_scrolling_shows_every_result_once_and_back_returns_to_the_place(visit):
    page = (tab := visit(text="red")).page
    assert len(tab.shown()) == 40
    everything = [result["id"] for result in tab.answer(text="red", k=100)]
    assert scroll_to_the_end(tab, 100) == everything
    page.locator(".tile").nth(90).click()
    place = page.evaluate("scrollY")
    page.get_by_role("button", name="More like this").click()
    tab.expect_answer(like=everything[90])
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.locator("#title")).to_have_text(everything[90])
    assert (tab.shown(), page.evaluate("scrollY")) == (everything, place)


def test_the_detail_view(visit):
    page = (tab := visit(item="77.png")).page  # Not on the first page.
    expect(page.locator("#captions")).to_have_text("picture 77")
    expect(page.locator("#metadata")).to_contain_text("colourblue")
    expect(page.locator("#media img")).to_have_attribute("src", re.compile("/previews/"))
    expect(page.get_by_text("Original")).to_be_hidden()
    texts = [each["text"] for each in tab.answer(like="77.png", target="text")]
    nearest = [text for text in texts if text != "picture 77"][:5]
    expect(page.locator("#nearest button")).to_have_text(nearest)
    page.locator("#nearest button").first.click()
    tab.expect_answer(text=nearest[0])
    expect(page.locator("#words")).to_have_value(nearest[0])
    expect(visit(item="77.png#0").page.locator("#captions")).to_have_text("picture 77")
    expect(visit(item="gone").page.locator("#standing")).to_have_text("There is no item 'gone'.")


def test_the_keyboard_alone(visit):
    page = (tab := visit(text="red")).page
    ids, tiles, press = tab.shown(), page.locator(".tile"), page.keyboard.press
    press("ArrowDown")
    press("ArrowDown")
    in_a_row = tiles.evaluate_all("all => all.filter(t => t.offsetTop === all[0].offsetTop).length")
    expect(tiles.nth(in_a_row)).to_be_focused()
    for key in ("ArrowUp", "ArrowRight", "Enter"):
        press(key)
    expect(page.locator("#title")).to_have_text(ids[1])
    press("ArrowRight")
    expect(page.locator("#title")).to_have_text(ids[2])
    press("Escape")
    expect(tiles.nth(2)).to_be_focused()
    expect(page).not_to_have_url(re.compile("item="))
    press("/")
    page.keyboard.type("blue")
    tab.expect_answer(text="blue")


def test_on_a_phone_a_swipe_leafs_and_back_closes(visit):
    page = (tab := visit(phone=True)).page
    ids = tab.shown()
    page.locator(".tile").first.tap()
    expect(page.locator("#title")).to_have_text(ids[0])
    drag_finger(page, [(300, 200), (200, 200), (100, 200)])
    expect(page.locator("#title")).to_have_text(ids[1])
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    assert tab.shown() == ids


def test_filters_of_each_kind_narrow_browsing_and_searching(visit):
    page = (tab := visit()).page
    page.get_by_role("button", name="Filters").click()

    def field(name):
        section = page.locator("details", has=page.locator(f"summary:text-is('{name}')"))
        section.locator("summary").click()
        return section

    def enter(box, value):
        box.fill(value)
        box.press("Enter")

    def numbers():
        return sorted(int(id.removesuffix(".png")) for id in tab.shown())

    field("colour").get_by_label("red").check()
    assert numbers() == list(range(0, 100, 3))
    field("even").get_by_label("no").check()
    enter(field("rank").get_by_label("From"), "10")
    enter(field("day").get_by_label("Up to"), "2024-06-15")
    assert numbers() == list(range(15, 60, 6))
    enter(field("file_name").get_by_label("Contains"), "5")
    page.keyboard.press("Escape")
    page.fill("#words", "anything")
    page.keyboard.press("Enter")
    page.reload()
    assert numbers() == [15, 45, 51, 57]
    page.get_by_role("button", name="Remove rank: from 10").click()
    page.get_by_role("button", name="Remove even: no").click()
    assert numbers() == [15, 45, 51, 54, 57]
    assert not [each.url for each in tab.requests if "colour" in each.url.partition("#")[0]]


def test_a_collection_opens_on_what_it_has(visit):
    page = (tab := visit(text="a cat", filter='{"rank": 500}')).page
    expect(page.get_by_role("alert").first).to_contain_text("Nothing passes these filters")
    page.get_by_label("Collection").select_option("words")
    tab.expect_answer("words", text="a cat", target="text")
    expect(page.locator(".tile").first).to_have_text("a cat")
    page.get_by_label("Collection").select_option("films")
    tab.expect_answer("films", text="a cat", target="video")
    page.get_by_label("Collection").select_option("empty")
    expect(page.locator("#notice")).to_contain_text("This collection is empty")


def test_light_and_dark_follow_the_system(visit):
    page, colours = visit().page, []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        colours.append([int(level) for level in re.findall(r"\d+", colour)])
    assert min(colours[0]) > 200 and max(colours[1]) < 50
