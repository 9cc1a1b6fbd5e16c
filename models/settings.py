"""Every `CROSSLENS_*` variable. Command-line options and arguments override them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from crosslens.corpus.errors import InputError

DEFAULT_MODEL = "timm/ViT-B-16-SigLIP2"

Runtime = Literal["openvino", "torch"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CROSSLENS_", env_ignore_empty=True)

    model: str | None = None
    runtime: Runtime = "openvino"
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:[0-9]+)?)$")
    threads: int | None = Field(None, ge=1)
    cache: Path = user_cache_path("crosslens")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_key: SecretStr | None = None
    write_key: SecretStr | None = None
    keys: Annotated[list[SecretStr], NoDecode] = []
    allow_unauthenticated: bool = False
    allowed_hosts: Annotated[list[str], NoDecode] = []
    allowed_origins: Annotated[list[str], NoDecode] = []
    fetch_hosts: Annotated[list[str], NoDecode] = []
    serve_originals: bool = False
    root_path: str = ""
    max_queue: int = Field(128, ge=0)

    @property
    def reading_needs_key(self) -> bool:
        return bool(self.api_key or self.keys)

    @field_validator("keys", mode="before")
    @classmethod
    def _split_keys(cls, keys: str | list[str]) -> list[str]:
        """Only at commas and line ends, since a collection's name may have spaces."""
        return re.split(r"\s*[,\n]\s*", keys.strip(", \n")) if isinstance(keys, str) else keys

    @field_validator("allowed_hosts", "allowed_origins", "fetch_hosts", mode="before")
    @classmethod
    def _split_names(cls, names: str | list[str]) -> list[str]:
        listed = names.replace(",", " ").split() if isinstance(names, str) else names
        return [name.lower().rstrip("/") for name in listed]

    @field_validator("root_path")
    @classmethod
    def _as_prefix(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise InputError(f"Bad {name} (CROSSLENS_{name.upper()}): {problem['msg']}.") from None
