"""From lifting the pen to new results on the screen, in Chromium, beside the bare encoder.

python -m benchmarks.page COLLECTION QUICKDRAW_FOLDER [DRAWINGS]
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import median_ms, print_header, print_row
from crosslens import Collection
from crosslens.corpus.sketches import draw_strokes
from crosslens.corpus.strokes import Strokes, parse_strokes
from tests.pen import draw
from tests.support import chromium, server

PAUSE_MS = 300  # As a hand moves on to the next stroke.

WATCH = """() => {
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const redrawn = () => new Promise((done) => {
        new MutationObserver((_, observer) => done(observer.disconnect()))
            .observe(grid, { childList: true });
    });
    async function measure(lifted) {
        await redrawn();
        await painted();
        const tiles = performance.now() - lifted;
        const inSight = (tile) => tile.getBoundingClientRect().top < innerHeight;
        const pictures = [...grid.children].filter(inSight).map((tile) => tile.firstChild);
        const missing = pictures.filter((picture) => !picture.complete);
        await Promise.all(missing.map((picture) => picture.decode()));
        if (missing.length) await painted();
        return [tiles, performance.now() - lifted];
    }
    addEventListener("pointerup", (event) => {
        if (event.target.closest("#paper")) window.measured = measure(event.timeStamp);
    }, true);
}"""


def first_doodles(folder: Path, count: int) -> list[Strokes]:
    """One each of classes from all over the alphabet."""
    files = sorted(folder.glob("*.ndjson"))
    chosen = files[:: len(files) // count][:count]
    return [parse_strokes(file.read_text().partition("\n")[0]) for file in chosen]


def encoder_ms(path: Path, doodles: list[Strokes]) -> float:
    with Collection(path) as collection:
        collection.warm_up()
        backbone = collection.model.backbone
        pixels = [backbone.resize(draw_strokes(doodle)) for doodle in doodles]
        return median_ms(backbone.image_tower.encode_query, pixels)[0]


def stroke_ms(path: Path, doodles: list[Strokes]) -> list[list[float]]:
    times = []
    with server(path) as client, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(str(client.base_url))
        page.click("#draw")
        page.evaluate(WATCH)
        for doodle in doodles:
            page.locator("#results[aria-busy=false]").wait_for()
            for stroke in doodle:
                page.wait_for_timeout(PAUSE_MS)
                draw(page, [stroke])
                times.append(page.evaluate("measured"))
            page.click("#clear")
    return times


if __name__ == "__main__":
    path, count = Path(sys.argv[1]), int(sys.argv[3]) if len(sys.argv) > 3 else 20
    doodles = first_doodles(Path(sys.argv[2]), count)
    bare, times = encoder_ms(path, doodles), np.array(stroke_ms(path, doodles))
    print_header(f"{len(times)} strokes", "Median, ms", "90th percentile, ms")
    print_row("The bare encoder", f"{bare:.0f}", "")
    print_row("Target: twice that, and 50 ms", f"{2 * bare + 50:.0f}", "")
    titles = ("Pen lifted to new results drawn", "To every thumbnail in sight")
    for title, column in zip(titles, times.T, strict=True):
        print_row(title, *(f"{each:.0f}" for each in np.percentile(column, [50, 90])))
