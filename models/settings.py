"""Every `CROSSLENS_*` variable. Command-line options and arguments override them."""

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
    threads: int | None = Field(None, ge=1)
    cache: Path = user_cache_path("crosslens")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_key: SecretStr | None = None
    write_key: SecretStr | None = None
    allow_unauthenticated: bool = False
    allowed_hosts: Annotated[list[str], NoDecode] = []

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split(cls, hosts: str | list[str]) -> list[str]:
        return hosts.lower().replace(",", " ").split() if isinstance(hosts, str) else hosts


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in overrides.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise InputError(f"Bad {name} (CROSSLENS_{name.upper()}): {problem['msg']}.") from None
