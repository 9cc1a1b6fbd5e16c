"""`crosslens search`."""

import json
import sys
from argparse import Namespace

from crosslens.cli.output import show
from crosslens.corpus.errors import InputError
from crosslens.index.collection import Collection
from crosslens.index.query import Query


def search(options: Namespace) -> None:
    fields = {name: getattr(options, name, None) for name in Query.model_fields}
    try:
        fields["filter"] = options.filter and json.loads(options.filter)
    except ValueError as error:
        raise InputError(f"The filter is not valid JSON: {error}.") from None
    with Collection(options.collection, model=options.model, runtime=options.runtime) as collection:
        answer = collection.search(
            **{name: each for name, each in fields.items() if each is not None}
        )
    if options.json:
        return print(answer.model_dump_json())
    for result in answer.results:
        text = f"  {result.text}" if result.text not in (None, result.id) else ""
        time = "" if result.time is None else f"  at {result.time:.1f} s"
        show(f"{result.score:.3f}  {result.id}{time}{text}")
    if answer.truncated:
        print("The text was longer than the model reads, and was cut.", file=sys.stderr)
    if answer.weak_match or not answer.results:
        print("Nothing matches well.", file=sys.stderr)
