"""Remake docs/screenshot.jpg from real results among the samples, all CC0 or public domain.

python -m tools.take_screenshot
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw
from playwright.sync_api import Browser, Page

from tests.pen import CUP_AND_SAUCER, draw
from tests.support import chromium, crosslens, server

SCALE = 2
HEIGHT, MARGIN, CORNER = 600, 20, 14


def capture(page: Page) -> Image.Image:
    page.locator("#results[aria-busy=false]").wait_for()
    page.evaluate("document.activeElement.blur()")
    page.evaluate("Promise.all([...document.images].map((picture) => picture.decode()))")
    return Image.open(io.BytesIO(page.screenshot(animations="disabled")))


def desktop(browser: Browser, address: str) -> Image.Image:
    page = browser.new_page(viewport={"width": 1040, "height": HEIGHT}, device_scale_factor=SCALE)
    page.goto(address)
    page.click("#draw")
    draw(page, CUP_AND_SAUCER)
    return capture(page)


def phone(browser: Browser, address: str) -> Image.Image:
    size = {"viewport": {"width": 330, "height": HEIGHT}, "device_scale_factor": SCALE}
    page = browser.new_page(**size, is_mobile=True, has_touch=True, color_scheme="dark")
    page.goto(f"{address}/#text=a+rocket")
    return capture(page)


def side_by_side(screens: list[Image.Image]) -> Image.Image:
    left = margin = MARGIN * SCALE
    width = sum(screen.width + margin for screen in screens) + margin
    sheet = Image.new("RGB", (width, HEIGHT * SCALE + 2 * margin), "#dcdcf2")
    for screen in screens:
        rounded = Image.new("L", screen.size)
        ImageDraw.Draw(rounded).rounded_rectangle((0, 0, *screen.size), CORNER * SCALE, 255)
        sheet.paste(screen, (left, margin), rounded)
        left += screen.width + margin
    return sheet


if __name__ == "__main__":
    with TemporaryDirectory() as work:
        crosslens("samples", "pictures", cwd=work)
        crosslens("index", "pictures", "demo", cwd=work)
        with server(Path(work, "demo")) as client, chromium() as browser:
            address = str(client.base_url)
            picture = side_by_side([desktop(browser, address), phone(browser, address)])
    picture.thumbnail((1800, 1800), Image.Resampling.LANCZOS)
    picture.save(Path(__file__).parents[1] / "docs/screenshot.jpg", quality=80, optimize=True)
