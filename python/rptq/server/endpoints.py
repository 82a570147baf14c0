"""OpenAI's endpoints."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from rptq._native import Error
from rptq.generation import Job, Piece
from rptq.model import Model
from rptq.server.choices import ChatChoice, Choice, Json, TextChoice
from rptq.server.guards import describe_error, read_body
from rptq.server.requests import ChatCompletion, Common, Completion, RequestError
from rptq.server.scheduler import Scheduler, Ticket
from rptq.template import Template

Asked = TypeVar("Asked", bound=Common)
# An answer with this many takes some 30 MB, and a second to write.
MOST_SCORES = 1_000_000


def _count_scores(job: Job) -> int:
    if job.top_count is None:
        return 0
    return (job.top_count + 1) * (job.max_tokens + job.scores_prompt * len(job.prompt))


class _Answer(Response):
    """Runs a request's jobs while it is being sent, and drops them if the client leaves."""

    def __init__(
        self, scheduler: Scheduler, asked: Common, choices: Sequence[Choice], header: Json
    ):
        self._scheduler, self._asked, self._choices, self._header = (
            scheduler,
            asked,
            choices,
            header,
        )
        self._new_tokens = 0

    async def _receive_pieces(self, ticket: Ticket) -> AsyncIterator[tuple[int, Piece]]:
        async for index, piece in ticket:
            self._new_tokens += sum(token.is_new for token in piece.tokens)
            yield index, piece

    def _describe(self, index: int, piece: Piece) -> Json:
        choice = self._choices[index].describe(piece, is_chunk=bool(self._asked.stream))
        return {"index": index, **choice, "finish_reason": piece.finish_reason}

    def _count_usage(self) -> Json:
        read = sum(len(choice.job.prompt) for choice in self._choices[:: self._asked.n])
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
        if self._asked.stream_options and self._asked.stream_options.include_usage:
            yield event(self._header | {"choices": [], "usage": self._count_usage()})
        yield "data: [DONE]\n\n"

    async def _gather(self, ticket: Ticket) -> Response:
        wholes = [Piece(job) for job in ticket.jobs]
        async for index, piece in self._receive_pieces(ticket):
            wholes[index].text += piece.text
            wholes[index].tokens += piece.tokens
            wholes[index].finish_reason = piece.finish_reason
        choices = [self._describe(index, whole) for index, whole in enumerate(wholes)]
        return JSONResponse(self._header | {"choices": choices, "usage": self._count_usage()})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def answer() -> None:
            if self._asked.stream:
                await StreamingResponse(
                    self._stream(ticket), media_type="text/event-stream"
                ).stream_response(send)
            else:
                await (await self._gather(ticket))(scope, receive, send)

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


class Endpoints:
    def __init__(self, model: Model, name: str, scheduler: Scheduler):
        self._model, self._name, self._scheduler = model, name, scheduler
        self._card = {
            "id": name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "rptq",
        }
        self._template: Template | None = None

    def _check_name(self, name: str) -> None:
        if name != self._name:
            raise RequestError(
                404, f"this server has the model '{self._name}' alone", "model_not_found", "model"
            )

    def _make_jobs(self, asked: Common, job: Job, max_tokens: int | None) -> list[Job]:
        """A job for each choice. Without `max_tokens`, each may fill the context."""
        context, length = self._model.context_length, len(job.prompt)
        if length + (max_tokens or 0) > context:
            message = f"{length} tokens and {max_tokens or 0} more exceed the context of {context}"
            raise RequestError(400, message, "context_length_exceeded")
        job = replace(
            job,
            max_tokens=context + 1 - length if max_tokens is None else max_tokens,
            temperature=asked.temperature or 0,
            top_p=asked.top_p or 1,
            stop=asked.stop or (),
        )
        seeds = (
            None if asked.seed is None else (asked.seed + index) % 2**64
            for index in range(asked.n or 1)
        )
        return [replace(job, seed=seed) for seed in seeds]

    def _plan_completion(self, asked: Completion) -> list[Choice]:
        prompts, echo = asked.list_prompts(), bool(asked.echo)
        self._scheduler.check_room(len(prompts) * (asked.n or 1))
        choices: list[Choice] = []
        for prompt in prompts:
            text = prompt if isinstance(prompt, str) else None
            ids = self._model.encode_prompt(prompt) if isinstance(prompt, str) else prompt
            if not ids:
                raise Error("the prompt is empty")
            job = Job(
                ids, top_count=asked.logprobs, scores_prompt=echo and asked.logprobs is not None
            )
            jobs = self._make_jobs(asked, job, asked.max_tokens)
            choices += [
                TextChoice(self._model.tokenizer, job, echo=echo, prompt=text) for job in jobs
            ]
        return choices

    def _plan_chat(self, asked: ChatCompletion) -> list[Choice]:
        if asked.top_logprobs and not asked.logprobs:
            raise RequestError(400, "top_logprobs needs logprobs", param="top_logprobs")
        limits = {asked.max_tokens, asked.max_completion_tokens} - {None}
        if len(limits) > 1:
            raise RequestError(
                400, "max_tokens and max_completion_tokens differ", param="max_tokens"
            )
        template = self._template = self._template or Template(
            self._model.path, self._model.tokenizer
        )
        job = Job(
            template.prompt([message.flatten() for message in asked.messages]),
            end_tokens=template.end_tokens,
            top_count=(asked.top_logprobs or 0) if asked.logprobs else None,
        )
        jobs = self._make_jobs(asked, job, limits.pop() if limits else None)
        return [ChatChoice(self._model.tokenizer, job) for job in jobs]

    async def _answer(
        self, request: Request, form: type[Asked], plan: Callable[[Asked], list[Choice]]
    ) -> Response:
        asked = await read_body(request, form)
        self._check_name(asked.model)
        # A long text would hold up the loop while it is tokenized.
        choices = await run_in_threadpool(plan, asked)
        if sum(_count_scores(choice.job) for choice in choices) > MOST_SCORES:
            raise RequestError(400, f"the answer could have over {MOST_SCORES:,} log-probabilities")
        prefix, kind = "cmpl", "text_completion"
        if form is ChatCompletion:
            prefix, kind = (
                "chatcmpl",
                "chat.completion.chunk" if asked.stream else "chat.completion",
            )
        header = {
            "id": f"{prefix}-{uuid.uuid4().hex}",
            "object": kind,
            "created": int(time.time()),
            "model": self._name,
        }
        return _Answer(self._scheduler, asked, choices, header)

    async def complete(self, request: Request) -> Response:
        return await self._answer(request, Completion, self._plan_completion)

    async def chat(self, request: Request) -> Response:
        return await self._answer(request, ChatCompletion, self._plan_chat)

    async def list_models(self, _request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [self._card]})

    async def get_model(self, request: Request) -> Response:
        self._check_name(request.path_params["name"])
        return JSONResponse(self._card)

    async def health(self, _request: Request) -> Response:
        return JSONResponse({"status": "ok", "texts": len(self._scheduler.batch)})
