"""`crosslens search`."""

import sys
from argparse import Namespace

from crosslens.cli.output import show
from crosslens.corpus.errors import InputError
from crosslens.corpus.json_text import parse_json
from crosslens.index.collection import Collection
from crosslens.index.python_files import with_files_read
from crosslens.index.query import Query


def search(options: Namespace) -> None:
    query = _query(options)
    with Collection(options.collection, model=options.model, runtime=options.runtime) as collection:
        if (query.text or query.avoid) and not query.cursor:
            collection.model.start_loading_text()
        answer = collection.search(query)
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


def _query(options: Namespace) -> Query:
    given = {name: each for name, each in vars(options).items() if each is not None}
    fields = {name: given[name] for name in Query.model_fields if name in given}
    if not fields.keys() & {"text", "image", "sketch", "video", "like"}:
        raise InputError("Give one of --text, --image, --sketch, --video and --like.")
    if "filter" in fields:
        example = """A filter is JSON, such as '{"folder": "trips"}'; this one"""
        fields["filter"] = parse_json(options.filter, example)
    return Query.checked(with_files_read(fields))
