"""What every route needs: the collection that the path names, and links into it."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request, Response
from pydantic import BaseModel

from crosslens.corpus.errors import NotFoundError
from crosslens.index.collection import Collection
from crosslens.index.items import Shown
from crosslens.service.access import sign


class Problem(BaseModel):
    detail: str


class Context:
    def __init__(self, request: Request, collection: Collection) -> None:
        self.collection, self._request = collection, request

    def respond(self, body: BaseModel, shown: Iterable[Shown]) -> Response:
        """`body` as JSON, with a thumbnail link in each of the things that it shows."""
        root, key = self._request.scope.get("root_path", ""), self._request.app.state.api_key
        for each in shown:
            if each.has_thumbnail:
                path = f"/v1/collections/{self.collection.name}/thumbnails/{each.number}"
                each.thumbnail = quote(root + path) + (
                    f"?signature={sign(key, path)}" if key else ""
                )
        return Response(body.model_dump_json(), media_type="application/json")


async def _context(request: Request, name: str) -> Context:
    collections = request.app.state.collections
    if name not in collections:
        raise NotFoundError(f"There is no collection {name!r}; there is: {', '.join(collections)}.")
    return Context(request, collections[name])


InCollection = Annotated[Context, Depends(_context)]
