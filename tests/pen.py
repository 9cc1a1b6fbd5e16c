"""Draw on the search page's pad, for its tests, its benchmark and its screenshot."""

import numpy as np


def _arc(x, y, width, height, start=0, end=360):
    angles = np.radians(np.linspace(start, end, 4 + abs(end - start) // 15))
    return np.array([x + width * np.cos(angles), y + height * np.sin(angles)])


def _steam(x):
    rise = np.linspace(0, 1, 12)
    return np.array([x + 5 * np.sin(7 * rise), 72 - 42 * rise])


CUP_AND_SAUCER = [
    _arc(120, 98, 58, 14),
    _arc(120, 98, 58, 88, 0, 180),
    _arc(178, 130, 28, 22, -95, 125),
    _arc(120, 188, 92, 20, -62, 242),
    _steam(104),
    _steam(136),
]


def on_pad(page, stroke):
    """Where the points of a stroke, [xs, ys] from 0 to 255, lie in the window."""
    box = page.locator("#paper").bounding_box()
    return (np.array(stroke[:2]).T * box["width"] / 256 + (box["x"], box["y"])).tolist()


def drag_finger(page, points):
    """Playwright itself can only tap."""
    send = page.context.new_cdp_session(page).send
    for number, (x, y) in enumerate(points):
        kind = "touchMove" if number else "touchStart"
        send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def draw(page, strokes):
    for stroke in strokes:
        first, *rest = on_pad(page, stroke)
        page.mouse.move(*first)
        page.mouse.down()
        for point in rest:
            page.mouse.move(*point)
        page.mouse.up()
