"""Runs the batch on a thread, and hands its pieces to the event loop."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from rptq._native import Error
from rptq.generation import Batch, Job, Piece
from rptq.server.limits import MOST_SCORES, MOST_SCORES_AT_ONCE
from rptq.server.requests import RequestError

_CLOSING = "the server is shutting down"


def _count_scores(job: Job) -> int:
    if job.top_count is None:
        return 0
    return (job.top_count + 1) * (job.max_tokens + job.scores_prompt * len(job.prompt))


class Ticket:
    """The jobs of one request, and what they have written that is not yet sent."""

    def __init__(self, scores: int):
        self.jobs: list[int] = []
        self.scores = scores
        self._unsent: dict[int, deque[Piece]] = {}
        self._error: RequestError | None = None
        self._has_news = asyncio.Event()

    def put(self, piece: Piece) -> None:
        if not self.scores:
            piece.tokens = []
        unsent = self._unsent.setdefault(piece.job, deque())
        # For a client that falls behind, pieces are joined, and take no more than their text.
        if len(unsent) > 1:
            unsent[-1].extend(piece)
        else:
            unsent.append(piece)
        self._has_news.set()

    def fail(self, error: RequestError) -> None:
        self._error = error
        self._has_news.set()

    async def __aiter__(self) -> AsyncIterator[tuple[int, Piece]]:
        """Each piece with the index of its job, until all have ended."""
        left = len(self.jobs)
        while left > 0:
            if not self._unsent:
                if self._error:
                    raise self._error
                self._has_news.clear()
                await self._has_news.wait()
                continue
            for piece in self._unsent.pop(next(iter(self._unsent))):
                left -= piece.finish_reason is not None
                yield self.jobs.index(piece.job), piece


class Scheduler:
    """Apart from `_work`, all of this runs on the event loop.

    A job keeps its place until its answer has been sent, so unread answers are bounded too.
    """

    def __init__(self, batch: Batch, most_jobs: int):
        self.batch = batch
        self._most_jobs = most_jobs
        self._tickets: dict[int, Ticket] = {}
        self._has_news = threading.Event()
        self._is_open = True

    def __len__(self) -> int:
        return len(self._tickets)

    def check_room(self, count: int) -> None:
        if count > self._most_jobs:
            raise RequestError(
                400, f"the request is for {count} texts, but the most is {self._most_jobs}"
            )
        if not self._is_open:
            raise RequestError(503, _CLOSING)
        if len(self) + count > self._most_jobs:
            raise RequestError(503, f"the queue is full, with {len(self)} texts; try again later")

    def submit(self, jobs: Sequence[Job]) -> Ticket:
        """The ticket must be given to `release`."""
        ticket = Ticket(sum(map(_count_scores, jobs)))
        if ticket.scores > MOST_SCORES:
            raise RequestError(400, f"the answer could have over {MOST_SCORES:,} log-probabilities")
        self.check_room(len(jobs))
        if sum(each.scores for each in {ticket, *self._tickets.values()}) > MOST_SCORES_AT_ONCE:
            raise RequestError(503, "too many log-probabilities are being written; try again later")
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
                ticket.put(piece)

    def _fail(self, status: int, message: str) -> None:
        for ticket in set(self._tickets.values()):
            ticket.fail(RequestError(status, message))
            for job in ticket.jobs:
                self.batch.cancel(job)

    def close(self) -> None:
        """Ends each unfinished text with an error, and takes no more."""
        self._is_open = False
        self._has_news.set()
        self._fail(503, _CLOSING)

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._has_news.wait() and self._is_open:
            self._has_news.clear()
            try:
                loop.call_soon_threadsafe(self._deliver, self.batch.run())
            except Exception as error:  # The requests are told, and the server goes on.
                logging.getLogger(__name__).error("a step failed: %s", error)
                # The runtime never sees text, so only its messages are safe to show everyone.
                message = str(error) if isinstance(error, Error) else "the server has a fault"
                loop.call_soon_threadsafe(self._fail, 500, message)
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
            self.close()
            thread.join()
