"""Runs the batch on a thread, and hands its pieces to the event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from rptq._native import Error
from rptq.generation import Batch, Job, Piece
from rptq.server.requests import RequestError


class Ticket:
    """The jobs of one request."""

    def __init__(self) -> None:
        self.jobs: list[int] = []
        self.inbox: asyncio.Queue[Piece | Exception] = asyncio.Queue()

    async def __aiter__(self) -> AsyncIterator[tuple[int, Piece]]:
        """Each piece with the index of its job, until all have ended."""
        left = len(self.jobs)
        while left > 0:
            piece = await self.inbox.get()
            if isinstance(piece, Exception):
                raise RequestError(500, str(piece))
            left -= piece.finish_reason is not None
            yield self.jobs.index(piece.job), piece


class Scheduler:
    """Apart from `_work`, all of this runs on the event loop."""

    def __init__(self, batch: Batch, most_jobs: int):
        self.batch = batch
        self._most_jobs = most_jobs
        self._tickets: dict[int, Ticket] = {}
        self._has_news = threading.Event()
        self._is_open = True

    def check_room(self, count: int) -> None:
        if count > self._most_jobs:
            raise RequestError(
                400, f"the request is for {count} texts, but the most is {self._most_jobs}"
            )
        if len(self.batch) + count > self._most_jobs:
            raise RequestError(
                503, f"the queue is full, with {len(self.batch)} texts; try again later"
            )

    def submit(self, jobs: Sequence[Job]) -> Ticket:
        """The ticket must be given to `release`."""
        self.check_room(len(jobs))
        ticket = Ticket()
        try:
            for job in jobs:
                ticket.jobs.append(self.batch.add(job))
                self._tickets[ticket.jobs[-1]] = ticket
        except Error:
            self.release(ticket)
            raise
        self._has_news.set()
        return ticket

    def release(self, ticket: Ticket) -> None:
        for job in ticket.jobs:
            self._tickets.pop(job, None)
            self.batch.cancel(job)
        # A run frees their caches.
        self._has_news.set()

    def _deliver(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if ticket := self._tickets.get(piece.job):
                ticket.inbox.put_nowait(piece)

    def _fail(self, error: Exception) -> None:
        for ticket in set(self._tickets.values()):
            ticket.inbox.put_nowait(error)
            self.release(ticket)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._has_news.wait() and self._is_open:
            self._has_news.clear()
            try:
                loop.call_soon_threadsafe(self._deliver, self.batch.run())
            except Exception as error:  # The requests are told, and the server goes on.
                loop.call_soon_threadsafe(self._fail, error)
                continue
            if self.batch:
                self._has_news.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        thread = threading.Thread(target=self._work, args=[asyncio.get_running_loop()], daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_open = False
            self._has_news.set()
            thread.join()
