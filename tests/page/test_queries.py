"""Each way of asking shows what the HTTP API answers to the same query."""

import base64
import json
import re

import numpy as np
import pytest
from pen import CUP_AND_SAUCER, drag_finger, draw, on_pad
from PIL import Image
from playwright.sync_api import expect

from made_videos import scene, stills, write_video
from support import crosslens, encoded, in_base64, picture, server

CORNER, BAR = [[64, 64, 192], [64, 192, 192]], [[128, 128], [32, 128]]
# The same strokes as the pad reports them, from 0 to 1,000.
SENT_CORNER, SENT_BAR = [[250, 250, 750], [250, 750, 750]], [[500, 500], [125, 500]]

HAND_OVER = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], "7.png", { type: "image/png" }));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    words.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""


def choose(page, name, content, media_type="image/png"):
    with page.expect_file_chooser() as chooser:
        page.get_by_title("Search by picture").click()
    chooser.value.set_files({"name": name, "mimeType": media_type, "buffer": content})


def sent_strokes(request):
    return json.loads(re.search(r"\[\[\[.*\]\]\]", request.post_data)[0])


def test_with_the_default_model_a_drawn_cup_finds_the_coffee(visit, tmp_path):
    crosslens("samples", tmp_path / "pictures")
    crosslens("index", tmp_path / "pictures", tmp_path / "demo")
    with server(tmp_path / "demo") as client:
        page = (tab := visit(client)).page
        assert tab.shown()[0] != "coffee.png"
        page.get_by_title("Search by drawing").click()
        draw(page, CUP_AND_SAUCER)
        assert tab.shown()[0] == "coffee.png"
        page.get_by_role("button", name="Remove the drawing").click()
        page.keyboard.type("a tabby cat")
        tab.expect_ids(["chelsea.png"])
        expect(page.get_by_role("status")).to_have_text("Best matches first")
        page.fill("#words", "submarine")
        expect(page.get_by_role("status")).to_contain_text("Nothing matches well")
        assert len(tab.shown()) == 16


def test_typing_searches_and_the_address_keeps_the_query_from_the_server(visit):
    page = (tab := visit()).page
    tab.shown()
    page.keyboard.type("sécret & #1")
    tab.expect_answer(text="sécret & #1")
    page.get_by_role("button", name="Texts").click()
    page.reload()
    tab.expect_answer(text="sécret & #1", target="text")
    expect(page.locator("#words")).to_have_value("sécret & #1")
    assert not [each.url for each in tab.requests if "cret" in each.url.partition("#")[0]]
    page.go_back()
    tab.expect_answer(text="sécret & #1")


def test_one_search_is_in_flight_and_only_the_newest_follows_it(visit):
    page, held = (tab := visit()).page, []
    tab.shown()
    page.clock.install()  # So that a slow machine does not outlast the page's patience.
    page.clock.pause_at("2100-01-01")
    page.route("**/search", lambda route: route.continue_() if held else held.append(route))
    for text in ("one", "two", "three", "four"):
        page.fill("#words", text)
        page.keyboard.press("Enter")
    page.wait_for_timeout(200)
    assert len(tab.searches()) == 1
    held[0].continue_()
    tab.expect_answer(text="four")
    assert len(tab.searches()) == 2


@pytest.mark.parametrize("way", ["choose", "drop", "paste"])
def test_a_picture_finds_itself_and_takes_words(visit, way):
    page = (tab := visit()).page
    if way == "choose":
        choose(page, "7.png", encoded(picture(7)))
    else:
        page.evaluate(HAND_OVER, [way, list(encoded(picture(7)))])
    tab.expect_ids(["7.png"])
    page.fill("#words", "red")
    tab.expect_answer(image=in_base64(7), text="red")
    page.get_by_label("Weight of the words").fill("0.9")
    tab.expect_answer(image=in_base64(7), text="red", text_weight=0.9)
    page.get_by_role("button", name="Remove 7.png").click()
    tab.expect_answer(text="red")
    page.go_back()
    tab.expect_answer(image=in_base64(7), text="red", text_weight=0.9)


def test_a_large_photo_goes_up_small_and_upright_and_a_tiff_as_it_is(visit):
    page = (tab := visit()).page
    noise = np.random.default_rng(0).integers(-12, 12, (1500, 2000, 3))
    photo = Image.fromarray(np.clip(picture(7, (2000, 1500)) + noise, 0, 255).astype(np.uint8))
    (exif := Image.Exif())[0x0112] = 6
    large = encoded(photo.rotate(90, expand=True), "JPEG", exif=exif, quality=95)
    choose(page, "large.jpg", large, "image/jpeg")
    tab.expect_ids(["7.png"])
    assert int(tab.searches()[-1].header_value("content-length")) < len(large) / 5
    choose(page, "scan.tiff", encoded(picture(8), "TIFF"), "image/tiff")
    tab.expect_ids(["8.png"])


def test_results_follow_each_stroke_and_each_undo(visit):
    page = (tab := visit()).page
    page.get_by_title("Search by drawing").click()
    tab.shown()
    for stroke in (CORNER, BAR):
        draw(page, [stroke])
        tab.shown()
    [corner], both = map(sent_strokes, tab.searches())
    assert np.allclose(both[0], SENT_CORNER, atol=4) and np.allclose(both[1], SENT_BAR, atol=4)
    tab.expect_answer(sketch=both)
    page.reload()
    tab.expect_answer(sketch=both)
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_role("status")).to_have_text("100 pictures · 100 texts")
    page.get_by_role("button", name="Undo").click()
    tab.expect_answer(sketch=both)
    page.keyboard.press("Control+z")
    tab.expect_answer(sketch=[corner])
    page.fill("#words", "red")
    tab.expect_answer(sketch=[corner], text="red")
    page.get_by_role("button", name="Undo").click()
    tab.expect_answer(text="red")
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()


def test_on_a_phone_a_finger_and_a_pen_draw_with_results_in_sight(visit):
    page = (tab := visit(phone=True)).page
    page.get_by_title("Search by drawing").tap()
    tab.shown()
    drag_finger(page, on_pad(page, CORNER))
    send = page.context.new_cdp_session(page).send
    pen = {"pointerType": "pen", "button": "left", "clickCount": 1}
    for kind, (x, y) in zip(["Pressed", "Released"], on_pad(page, BAR), strict=True):
        send("Input.dispatchMouseEvent", {"type": f"mouse{kind}", "x": x, "y": y, **pen})
    tab.shown()
    corner, bar = sent_strokes(tab.searches()[-1])
    assert np.allclose(corner, SENT_CORNER, atol=6) and np.allclose(bar, SENT_BAR, atol=6)
    best, pad = page.locator(".tile").first.bounding_box(), page.locator("#pad").bounding_box()
    assert best["y"] + best["height"] < pad["y"]
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 360]


def test_a_video_shows_its_best_frame_and_plays_from_there(visit):
    page = (tab := visit(collection="films")).page
    expect(page.get_by_role("status")).to_have_text("2 videos")
    choose(page, "still.png", still := encoded(scene(3)))
    best, _ = tab.answer("films", image=base64.b64encode(still).decode(), target="video")
    assert best["id"] == "first.mp4" and 8 <= best["time"] < 12
    tile = page.get_by_role("button", name=f"first.mp4 at 0:{int(best['time']):02}")
    expect(tile.locator("img")).to_have_attribute("src", re.compile(f"time={best['time']}"))
    tile.click()
    expect(video := page.locator("video")).to_have_js_property("ended", True)
    assert video.evaluate("video => video.played.start(0)") == pytest.approx(best["time"], abs=0.3)
    page.get_by_role("button", name="More like this").click()
    tab.expect_ids(["second.webm"])
    expect(video).to_have_count(0)


def test_a_clip_finds_its_video(visit, tmp_path):
    tab = visit(collection="films")
    clip = write_video(tmp_path / "clip.mp4", stills([scene(5)], 1, 5), 5)
    choose(tab.page, "clip.mp4", clip.read_bytes(), "video/mp4")
    tab.expect_ids(["second.webm", "first.mp4"])
    expect(tab.page.locator(".moment").first).to_have_text(re.compile("0:0[4-7]"))
