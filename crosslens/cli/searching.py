"""`crosslens search`."""

import json
import sys
from argparse import Namespace
from typing import Any

from crosslens.cli.output import show
from crosslens.corpus.errors import InputError
from crosslens.index.collection import Collection
from crosslens.index.query import Query


def search(options: Namespace) -> None:
    fields = {name: getattr(options, name, None) for name in Query.model_fields}
    if options.filter:
        fields["filter"] = _json(options.filter, "The filter")
    if options.sketch and options.sketch.suffix.lower() in (".json", ".ndjson"):
        drawing = _json(options.sketch.read_bytes(), options.sketch)
        fields["sketch"] = drawing.get("drawing", []) if isinstance(drawing, dict) else drawing
    with Collection(options.collection, model=options.model, runtime=options.runtime) as collection:
        answer = collection.search(
            **{name: each for name, each in fields.items() if each is not None}
        )
    if options.json:
        return print(answer.model_dump_json())
    for result in answer.results:
        text = f"  {result.text}" if result.text not in (None, result.id) else ""
        show(f"{result.score:.3f}  {result.id}{text}")
    if answer.truncated:
        print("The text was longer than the model reads, and was cut.", file=sys.stderr)
    if answer.weak_match or not answer.results:
        print("Nothing matches well.", file=sys.stderr)


def _json(text: str | bytes, what: object) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}.") from None
