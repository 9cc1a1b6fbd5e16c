"""Bounded queues in front of the threads that do the work.

Each kind of work has its own, so that none waits behind another: not a query behind a bulk write,
nor a thumbnail behind a query. The event loop only moves bytes, which keeps /healthz prompt.
"""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from crosslens.index.stages import observer
from crosslens.models.devices import usable_cores
from crosslens.models.settings import Settings

Given = TypeVar("Given")
Made = TypeVar("Made")

_gone: ContextVar[asyncio.Future[None]] = ContextVar("gone")


def stop_if_abandoned() -> None:
    """Ends a job whose client has left. Long jobs call it now and then."""
    if _gone.get().done():
        raise ClientDisconnect


class Lane:
    """Runs jobs in the order they came. Use it only once a request's body has been read."""

    def __init__(self, name: str, threads: int, queue: int) -> None:
        self.name, self._threads, self._places = name, threads, threads + queue
        self.jobs = 0
        """Running and waiting."""
        self._pool = ThreadPoolExecutor(threads, f"crosslens-{name}")

    async def run(self, request: Request, job: Callable[[], Made]) -> Made:
        with self._admitted(request, 1) as gone:
            return await self._submit(job, gone)

    async def map(
        self, request: Request, job: Callable[[Given], Made], inputs: Sequence[Given]
    ) -> list[Made]:
        """Several at a time, so that they share encoder batches; others' jobs go in between."""
        results: list[Any] = [None] * len(inputs)
        remaining = iter(enumerate(inputs))
        failures: dict[int, Exception] = {}

        async def work(gone: asyncio.Future[None]) -> None:
            for number, each in remaining:
                try:
                    results[number] = await self._submit(partial(job, each), gone)
                except Exception as error:
                    failures[number] = error
                if failures:
                    return

        width = min(len(inputs), self._threads)
        try:
            with self._admitted(request, width) as gone:
                await asyncio.gather(*(work(gone) for _ in range(width)))
            if failures:
                raise failures[min(failures)]
            return results
        finally:
            failures.clear()  # Their tracebacks lead back here, and would keep the inputs alive.

    @contextmanager
    def _admitted(self, request: Request, places: int) -> Iterator[asyncio.Future[None]]:
        """Yields a future that is done once the client has left."""
        if self.jobs + places > self._places:
            raise HTTPException(429, f"The server's {self.name} queue is full; try again.")
        self.jobs += places
        gone = asyncio.create_task(_disconnection(request))
        try:
            yield gone
        finally:
            self.jobs -= places
            gone.cancel()

    def _submit(self, job: Callable[[], Made], gone: asyncio.Future[None]) -> asyncio.Future[Made]:
        queued = time.perf_counter()

        def start() -> Made:
            if observe := observer.get():
                observe("queue", time.perf_counter() - queued)
            _gone.set(gone)
            stop_if_abandoned()  # Search-as-you-type abandons most of its requests.
            return job()

        return asyncio.get_running_loop().run_in_executor(self._pool, copy_context().run, start)


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class Lanes:
    def __init__(self, settings: Settings) -> None:
        cores, queue = settings.threads or usable_cores(), settings.max_queue
        # Enough to have the encoder's next batch ready while one runs.
        self.search = Lane("search", max(8, 2 * cores), queue)
        # One page of results asks for dozens of thumbnails at once.
        self.read = Lane("read", 4, 8 * queue)
        self.write = Lane("write", 2, queue)
        self.preview = Lane("preview", 2, queue)
        self.fetch = Lane("fetch", 4, queue)
        # These keep every core busy by themselves.
        self.batch = Lane("batch", 1, queue)
        self.clip = Lane("clip", 1, queue)
        self.video = Lane("video", 1, queue)
        self.duplicates = Lane("duplicates", 1, min(queue, 4))

    def __iter__(self) -> Iterator[Lane]:
        return iter(vars(self).values())
