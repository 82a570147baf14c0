"""Who may ask, how much, and what a refusal looks like."""

import ipaddress
import secrets
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rptq.server.limits import MOST_BODY_BYTES
from rptq.server.requests import RequestError

Body = TypeVar("Body", bound=BaseModel)


def describe_error(error: RequestError) -> dict[str, Any]:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {
        "error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    }


def refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = RequestError(error.status_code, error.detail)
    if not isinstance(error, RequestError):
        error = RequestError(400, str(error))
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return JSONResponse(describe_error(error), error.status, headers)


async def read_body(request: Request) -> bytearray:
    # A web page cannot send this type to another site without asking it first.
    if (
        request.headers.get("content-type", "").partition(";")[0].strip().lower()
        != "application/json"
    ):
        raise RequestError(415, "the Content-Type must be application/json")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            raise RequestError(413, f"the body is larger than {MOST_BODY_BYTES >> 20} MiB")
    return body


def parse_body(body: bytearray, form: type[Body]) -> Body:
    try:
        return form.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        # Where a field may have several forms, the one that fitted longest was meant.
        errors = error.errors(include_input=False, include_url=False, include_context=False)
        first = max(
            (each for each in errors if each["loc"][:1] == errors[0]["loc"][:1]),
            key=lambda each: (len(each["loc"]), each["loc"][-1:] != (0,)),
        )
        place = ".".join(str(part) for part in first["loc"] if "[" not in str(part)) or "the body"
        reason = "not supported" if first["type"] == "extra_forbidden" else first["msg"]
        param = str(first["loc"][0]) if first["loc"] else None
        raise RequestError(400, f"{place}: {reason}", param=param) from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Gate:
    """Asks for the key, if there is one, everywhere but at /health."""

    def __init__(self, app: ASGIApp, *, key: str | None, is_local: bool):
        self._app, self._key, self._is_local = app, key, is_local

    def _check(self, request: Request) -> None:
        if self._key is not None:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                key.encode("latin-1"), self._key.encode()
            ):
                raise RequestError(401, "the API key is missing or wrong", "invalid_api_key")
        # Otherwise a web page could reach a local server, through a name that it points there.
        elif self._is_local and not is_loopback(request.url.hostname or ""):
            raise RequestError(
                403, "without an API key, this server answers only to a loopback name"
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and scope["path"] != "/health":
            try:
                self._check(Request(scope))
            except RequestError as error:
                app = refuse(Request(scope), error)
        await app(scope, receive, send)
