"""A video as contents: a few frames a shot, each with its time.

The first frame goes by the hash of the whole file, and lists the times of all. So a video that
was read before, under any name, is not decoded again.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from crosslens.corpus.locations import on_disk
from crosslens.corpus.pictures import THUMBNAIL_SIDE, make_thumbnail
from crosslens.corpus.records import Metadata, Record
from crosslens.corpus.video_limits import MAX_CLIP_SECONDS, MAX_SECONDS
from crosslens.index.contents import Content, Known, content_hash, video_hash
from crosslens.models.backbone import Backbone

if TYPE_CHECKING:
    from crosslens.corpus.videos import Video

_TIMES = "times"
_MOST_AT_ONCE = 64
_FRAMES_OF_A_CLIP = 4

Moment = tuple[float, Image.Image]


def video_contents(
    record: Record, backbone: Backbone, known: Known
) -> tuple[list[Content], Metadata]:
    """The frames, encoded, and the facts about the video."""
    assert record.video
    if not (frames := _stored_frames(record.hash, known) if record.hash else []):
        with on_disk(record.video) as path:
            key = video_hash(path)
            frames = _stored_frames(key, known) or _read_frames(path, key, backbone, known)
    return frames, {name: value for name, value in frames[0].facts.items() if name != _TIMES}


def _read_frames(path: Path, key: bytes, backbone: Backbone, known: Known) -> list[Content]:
    """Decodes the next few frames while it encodes the last, and holds no more pixels than that."""
    frames: list[Content] = []
    at_once = min(backbone.image_tower.streams * backbone.image_tower.batch_size, _MOST_AT_ONCE)
    with _opened(path, backbone) as video, ThreadPoolExecutor(1) as encoder:
        waiting, encoding = _waiting(video.moments(), key, backbone, known), Future[None]()
        encoding.set_result(None)
        while batch := list(islice(waiting, at_once)):
            encoding.result()
            encoding = encoder.submit(_encode, batch, backbone)
            frames += batch
        encoding.result()
        frames[0].facts = video.facts | {_TIMES: [frame.time for frame in frames]}
        frames[0].fingerprint = video.fingerprint
    return frames


def clip_moments(clip: bytes, backbone: Backbone) -> list[Image.Image]:
    """The frames that stand for a clip as a query."""
    with _opened(clip, backbone, MAX_CLIP_SECONDS) as video:
        pictures = [pixels for _, pixels in video.moments()]
    return pictures[:: -(-len(pictures) // _FRAMES_OF_A_CLIP)]


def _opened(
    source: Path | bytes, backbone: Backbone, max_seconds: float = MAX_SECONDS
) -> AbstractContextManager["Video"]:
    from crosslens.corpus.videos import open_video

    side = max(THUMBNAIL_SIDE, backbone.resize.width, backbone.resize.height)
    return open_video(source, side, max_seconds, backbone.image_tower.streams)


def _frame_hash(key: bytes, position: int, time: float) -> bytes:
    return content_hash("video", key + repr(time).encode()) if position else key


def _stored_frames(key: bytes, known: Known) -> list[Content]:
    first, frames = known("video", key), []
    for position, time in enumerate(first.facts.get(_TIMES, ()) if first else ()):
        if not (frame := known("video", _frame_hash(key, position, time))):
            return []
        frame.time = time
        frames.append(frame)
    return frames


def _waiting(
    moments: Iterable[Moment], key: bytes, backbone: Backbone, known: Known
) -> Iterator[Content]:
    for position, (seconds, pixels) in enumerate(moments):
        time = round(seconds, 3)
        own = _frame_hash(key, position, time)
        frame = known("video", own) or Content("video", own, waiting_input=backbone.resize(pixels))
        frame.time, frame.thumbnail = time, make_thumbnail(pixels)
        yield frame


def _encode(frames: list[Content], backbone: Backbone) -> None:
    new = [frame for frame in frames if frame.vector is None]
    if inputs := [frame.waiting_input for frame in new if frame.waiting_input is not None]:
        for frame, vector in zip(new, backbone.image_tower.encode(inputs), strict=True):
            frame.vector, frame.waiting_input, frame.encoded = vector, None, True
