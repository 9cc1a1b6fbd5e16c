"""The options of `train moco`."""

from typing import Any


def add_moco(methods: Any) -> None:
    pass
