"""What a client may ask for. What cannot be honoured is refused."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from rptq._native import MOST_TOP_TOKENS

MOST_CHOICES = 128
Count = Annotated[int, Field(ge=0, lt=2**31)]
TopCount = Annotated[int, Field(ge=0, le=MOST_TOP_TOKENS)]
Stop = Annotated[str, Field(min_length=1, max_length=1024)]
Zero = Annotated[float, Field(ge=0, le=0)]
Empty = Field(max_length=0)
Item = TypeVar("Item")
# Otherwise each bad item of a long list would get an error of its own, at a kilobyte each.
List = Annotated[list[Item], Field(fail_fast=True)]


class RequestError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ):
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="after")
    def _null_is_the_default(self) -> Self:
        for name in self.model_fields_set:
            if getattr(self, name) is None:
                setattr(self, name, type(self).model_fields[name].default)
        return self


class StreamOptions(_Strict):
    include_usage: bool | None = False
    include_obfuscation: bool | None = None


class Common(_Strict):
    model: str
    temperature: Annotated[float, Field(ge=0, le=2)] | None = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] | None = 1.0
    seed: int | None = None
    stop: Stop | Annotated[List[Stop], Field(max_length=16)] | None = None
    n: Annotated[int, Field(ge=1, le=MOST_CHOICES)] | None = 1
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    # These are for OpenAI's records, billing and caches, and change no answer.
    user: str | None = None
    metadata: object = None
    safety_identifier: str | None = None
    service_tier: str | None = None
    store: bool | None = None
    prompt_cache_key: str | None = None
    prompt_cache_options: object = None
    prompt_cache_retention: str | None = None
    # Any other value of these would.
    presence_penalty: Zero | None = None
    frequency_penalty: Zero | None = None
    logit_bias: Annotated[dict[str, object], Empty] | None = None


class Completion(Common):
    prompt: str | List[Count] | List[str] | List[List[Count]]
    max_tokens: Count | None = 16
    echo: bool | None = False
    logprobs: TopCount | None = None
    best_of: Literal[1] | None = None
    suffix: Literal[""] | None = None

    def list_prompts(self) -> list[str | list[int]]:
        if isinstance(self.prompt, str):
            return [self.prompt]
        ids = [each for each in self.prompt if isinstance(each, int)]
        return [each for each in self.prompt if not isinstance(each, int)] or [ids]


class TextPart(_Strict):
    type: Literal["text"]
    text: str
    prompt_cache_breakpoint: object = None


class Message(_Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | List[TextPart]
    name: str | None = None
    # A client may send a reply back as it has parsed it, with these empty.
    refusal: None = None
    audio: None = None
    function_call: None = None
    annotations: Annotated[list[object], Empty] | None = None
    tool_calls: Annotated[list[object], Empty] | None = None

    def flatten(self) -> dict[str, str]:
        parts = self.content
        text = parts if isinstance(parts, str) else "\n".join(part.text for part in parts)
        message = {"role": "system" if self.role == "developer" else self.role, "content": text}
        return message | {"name": self.name} if self.name else message


class TextFormat(_Strict):
    type: Literal["text"]


class ChatCompletion(Common):
    messages: Annotated[List[Message], Field(min_length=1)]
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    logprobs: bool | None = False
    top_logprobs: TopCount | None = None
    response_format: TextFormat | None = None
    tools: Annotated[list[object], Empty] | None = None
    functions: Annotated[list[object], Empty] | None = None
    # With no tools, these choose nothing.
    tool_choice: Literal["none", "auto"] | None = None
    function_call: Literal["none", "auto"] | None = None
    parallel_tool_calls: bool | None = None
    modalities: List[Literal["text"]] | None = None
    reasoning_effort: Literal["none"] | None = None
    verbosity: Literal["medium"] | None = None
    # A guess at the reply, which could only make it faster.
    prediction: object = None
