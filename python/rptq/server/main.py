"""Puts the server together, and runs it."""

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
from rptq.server.requests import RequestError
from rptq.server.scheduler import Scheduler


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {error}") from error
    # Connections inherit this. Without it, a body waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
