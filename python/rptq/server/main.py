"""Puts the server together, and runs it."""

import asyncio
import socket
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from rptq._native import Error
from rptq.generation import Batch
from rptq.model import Model
from rptq.server.endpoints import Endpoints
from rptq.server.guards import Gate, is_loopback, refuse
from rptq.server.limits import STALL_SECONDS
from rptq.server.requests import RequestError
from rptq.server.scheduler import Scheduler

# After a signal, texts have this long to finish, and then their clients a second to hear why not.
_DRAIN_SECONDS = 5


class _Server(uvicorn.Server):
    """Uvicorn alone would cancel late requests, and answer them with a plain-text 500."""

    def __init__(self, config: uvicorn.Config, scheduler: Scheduler):
        super().__init__(config)
        self._scheduler = scheduler

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(_DRAIN_SECONDS, self._scheduler.close)
        loop.call_later(_DRAIN_SECONDS + 1, self._drop_connections)
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {error}") from error
    # Connections inherit this. Without it, a body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALL_SECONDS)
    return listener


def serve(
    model: Model, listener: socket.socket, *, name: str, key: str | None, batch: int, queue: int
) -> None:
    """Runs until a signal stops it."""
    scheduler = Scheduler(Batch(model, model.tokenizer, batch), batch + queue)
    endpoints = Endpoints(model, name, scheduler)
    host, port = listener.getsockname()[:2]
    app = Starlette(
        routes=[
            Route("/health", endpoints.health),
            Route("/v1/models", endpoints.list_models),
            Route("/v1/models/{name:path}", endpoints.get_model),
            Route("/v1/completions", endpoints.complete, methods=["POST"]),
            Route("/v1/chat/completions", endpoints.chat, methods=["POST"]),
        ],
        middleware=[Middleware(Gate, key=key, is_local=is_loopback(host))],
        exception_handlers=dict.fromkeys(
            (ClientDisconnect, Error, HTTPException, RequestError), refuse
        ),
        lifespan=lambda _app: scheduler.running(),
    )
    address = f"[{host}]" if ":" in host else host
    print(f"serving {name} at http://{address}:{port}/v1", file=sys.stderr, flush=True)
    _Server(uvicorn.Config(app, log_level="warning", ws="none"), scheduler).run([listener])
