"""Encoders: backbones, the runtimes that run them, and the heads on top."""

import os

# These libraries report usage unless told not to, and read their switches as they are imported.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
