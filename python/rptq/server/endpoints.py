"""OpenAI's endpoints."""

import asyncio
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from rptq._native import Error
from rptq.generation import Job
from rptq.model import Model
from rptq.server.answer import Answer
from rptq.server.choices import ChatChoice, Choice, Prompt, TextChoice
from rptq.server.guards import parse_body, read_body
from rptq.server.requests import ChatCompletion, Common, Completion, RequestError
from rptq.server.scheduler import Scheduler
from rptq.template import Template
from rptq.text import as_tokens

Asked = TypeVar("Asked", bound=Common)
# Tokenizing takes a hundred times the memory of its text, so few requests do it at once.
_MOST_PLANNING = 2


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
        self._planning = asyncio.Semaphore(_MOST_PLANNING)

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
        tokenizer = self._model.tokenizer
        choices: list[Choice] = []
        for each in prompts:
            text = each if isinstance(each, str) else None
            ids = as_tokens(self._model.encode_prompt(each) if isinstance(each, str) else each)
            if not len(ids):
                raise Error("the prompt is empty")
            job = Job(
                ids, top_count=asked.logprobs, scores_prompt=echo and asked.logprobs is not None
            )
            jobs = self._make_jobs(asked, job, asked.max_tokens)
            if ids.max() >= self._model.vocabulary_size:
                raise Error(f"token {ids.max()} is outside 0 to {self._model.vocabulary_size - 1}")
            prompt = Prompt(tokenizer, ids, text, echo=echo)
            choices += [TextChoice(tokenizer, job, prompt) for job in jobs]
        return choices

    def _plan_chat(self, asked: ChatCompletion) -> list[Choice]:
        if asked.top_logprobs and not asked.logprobs:
            raise RequestError(400, "top_logprobs needs logprobs", param="top_logprobs")
        limits = {asked.max_tokens, asked.max_completion_tokens} - {None}
        if len(limits) > 1:
            raise RequestError(
                400, "max_tokens and max_completion_tokens differ", param="max_tokens"
            )
        self._scheduler.check_room(asked.n or 1)
        self._template = self._template or Template(self._model.tokenizer)
        job = Job(
            as_tokens(self._template.prompt([message.flatten() for message in asked.messages])),
            is_reply=True,
            top_count=(asked.top_logprobs or 0) if asked.logprobs else None,
        )
        jobs = self._make_jobs(asked, job, limits.pop() if limits else None)
        return [ChatChoice(self._model.tokenizer, job) for job in jobs]

    async def _answer(
        self, request: Request, form: type[Asked], plan: Callable[[Asked], list[Choice]]
    ) -> Response:
        body = await read_body(request)

        def parse_and_plan() -> tuple[Asked, list[Choice]]:
            asked = parse_body(body, form)
            self._check_name(asked.model)
            return asked, plan(asked)

        # A long text would hold up the loop while it is tokenized.
        async with self._planning:
            asked, choices = await run_in_threadpool(parse_and_plan)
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
        return Answer(self._scheduler, asked, choices, header)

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
        return JSONResponse({"status": "ok", "texts": len(self._scheduler)})
