"""Sending the answer to one request."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from rptq.generation import Piece
from rptq.server.choices import Choice, Json
from rptq.server.guards import describe_error
from rptq.server.requests import Common, RequestError
from rptq.server.scheduler import Scheduler, Ticket

# The web server takes any amount at once, but waits for the client before it takes more.
_CHUNK_BYTES = 1 << 16


async def _cut(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _CHUNK_BYTES):
        yield body[start : start + _CHUNK_BYTES]


class Answer(Response):
    """Runs a request's jobs while it is being sent, and drops them if the client leaves."""

    def __init__(
        self, scheduler: Scheduler, asked: Common, choices: Sequence[Choice], header: Json
    ):
        # The request is not kept, since its prompt takes many bytes a token.
        self._scheduler, self._choices, self._header = scheduler, choices, header
        self._streams, self._choices_per_prompt = bool(asked.stream), asked.n
        self._streams_usage = asked.stream_options and asked.stream_options.include_usage
        self._new_tokens = 0

    async def _receive_pieces(self, ticket: Ticket) -> AsyncIterator[tuple[int, Piece]]:
        async for index, piece in ticket:
            self._new_tokens += piece.new_tokens
            yield index, piece

    def _describe(self, index: int, piece: Piece) -> Json:
        choice = self._choices[index].describe(piece, is_chunk=self._streams)
        return {"index": index, **choice, "finish_reason": piece.finish_reason}

    def _count_usage(self) -> Json:
        read = sum(len(choice.job.prompt) for choice in self._choices[:: self._choices_per_prompt])
        return {
            "prompt_tokens": read,
            "completion_tokens": self._new_tokens,
            "total_tokens": read + self._new_tokens,
        }

    async def _stream(self, ticket: Ticket) -> AsyncIterator[str]:
        def event(data: Json) -> str:
            return f"data: {json.dumps(data)}\n\n"

        try:
            async for index, piece in self._receive_pieces(ticket):
                yield event(self._header | {"choices": [self._describe(index, piece)]})
        except RequestError as error:
            yield event(describe_error(error))
            return
        if self._streams_usage:
            yield event(self._header | {"choices": [], "usage": self._count_usage()})
        yield "data: [DONE]\n\n"

    async def _gather(self, ticket: Ticket) -> bytes:
        wholes = [Piece(job) for job in ticket.jobs]
        async for index, piece in self._receive_pieces(ticket):
            wholes[index].extend(piece)
        choices = [self._describe(index, whole) for index, whole in enumerate(wholes)]
        whole = self._header | {"choices": choices, "usage": self._count_usage()}
        return json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def answer() -> None:
            if self._streams:
                response = StreamingResponse(self._stream(ticket), media_type="text/event-stream")
            else:
                body = await self._gather(ticket)
                length = {"Content-Length": str(len(body))}
                response = StreamingResponse(_cut(body), 200, length, "application/json")
            await response.stream_response(send)

        ticket = self._scheduler.submit([choice.job for choice in self._choices])
        # The body has been read, so the next message says that the client has gone.
        answering, leaving = asyncio.ensure_future(answer()), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()
            self._scheduler.release(ticket)
