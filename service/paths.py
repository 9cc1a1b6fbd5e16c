"""Serving under a path prefix."""

from starlette.types import ASGIApp, Receive, Scope, Send


def route_path(scope: Scope) -> str:
    """The path as routes see it."""
    return scope["path"].removeprefix(scope["root_path"])


class Prefix:
    """Gives every path the prefix, whether or not a proxy has taken it off."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            root, path = self._prefix or scope.get("root_path", ""), scope["path"]
            if f"{path}/".startswith(f"{root}/"):
                path = path.removeprefix(root)
            # clip-retrieval's page asks for //knn-service.
            path = path and "/" + path.lstrip("/")
            scope = {**scope, "root_path": root, "path": root + path}
        await self._app(scope, receive, send)
