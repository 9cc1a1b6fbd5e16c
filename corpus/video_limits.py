"""Which files count as videos, kept apart from the decoder because FFmpeg is slow to import."""

VIDEO_EXTENSIONS = frozenset({"mp4", "m4v", "mov", "webm", "mkv"})
MAX_FRAME_PIXELS = 40_000_000
MAX_PIXELS_A_SECOND = 4096 * 2160 * 60
"""On average over the longest time allowed, so a short clip may be denser."""
MAX_SECONDS = 24 * 3600
MAX_CLIP_SECONDS = 120
"""For a video that is a query."""
