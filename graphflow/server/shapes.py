"""The bodies of requests and responses, as /openapi.json describes them."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from graphflow.engine.store import RunStatus
from graphflow.events import Usage
from graphflow.runtime.inputs import MAX_ID_LENGTH

PRINTABLE = r"^[^\x00-\x1f\x7f]+$"
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, pattern=PRINTABLE)]
Locale = Annotated[str, Field(max_length=64, pattern=r"^[A-Za-z0-9_-]+$")]
Fields = dict[str, Any]


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")


class StartRun(Order):
    input: str | Fields | None = Field(
        None,
        description='A text, or the fields of a start event. Where several events would fit: `{"EventName": {...}}`.',
        examples=["Hello"],
    )
    session: Id | None = Field(None, description="Continue this session, or create it. By default, a new one.")
    run_id: Id | None = Field(None, description="Name the run, so that sending this again starts nothing new.")
    profile: Id | None = Field(None, description="A saved config profile.")
    locale: Locale | None = Field(None, description="For a start event with a `locale` that is not set.")
    state: Fields | None = Field(None, description="Values to put in the session's state first.")
    user: Id | None = Field(None, description="For the holder of the server's token: whose session it is.")
    if_paused: Literal["raise", "cancel"] = Field("raise", description="`cancel` drops a run that waits.")


class Answer(Order):
    answer: str | Fields = Field(description="The fields of one of the request's `answers`.")
    request: Id | None = Field(None, description="The request's id; needed if several are open.")


class Resume(Order):
    answer: str | Fields | None = Field(default=None, description="As for `answer`, if the run waits for one.")
    request: Id | None = None


class Send(Order):
    event: str | Fields = Field(description="An answer, which is kept until the flow asks for its kind.")
    key: Id | None = Field(None, description="An event with a key that was used before is dropped.")


class Problem(BaseModel):
    path: list[str | int]
    message: str


class Error(BaseModel):
    detail: str
    problems: list[Problem] = Field(description="The fields at fault, where they are known.")


class Event(BaseModel):
    type: str = Field(description="The event's class.")
    data: Fields


class Form(BaseModel):
    type: str = Field(description="The event's class.")
    json_schema: Fields = Field(alias="schema")


class Me(BaseModel):
    user: str | None = Field(description="Null for the holder of the server's token.")
    may_answer: bool
    may_edit_profiles: bool


class Flow(BaseModel):
    name: str
    takes_text: bool
    inputs: list[Form] = Field(description="The events that can start it.")
    has_config: bool


class Request(BaseModel):
    flow: str
    id: str
    run_id: str
    session_id: str
    node: str
    prompt: str
    deadline: datetime | None
    event: Event
    answers: list[Form]


class Failure(BaseModel):
    node: str | None
    error_type: str
    message: str | None = Field(description="The exception's text, if the server was told to show it.")


class RunSummary(BaseModel):
    flow: str
    run_id: str
    session_id: str
    status: RunStatus
    updated: datetime


class Run(RunSummary):
    text: str = Field(description="The final message, or the reason for escalating.")
    output: Event | None
    requests: list[Request]
    errors: list[Failure] = Field(description="The failures that were tolerated, then the one that failed the run.")
    usage: Usage


class SessionSummary(BaseModel):
    flow: str
    id: str
    user: str | None
    title: str = Field(description="The beginning of its first input.")
    status: RunStatus | None = Field(description="That of its latest run.")
    updated: datetime


class Artifact(BaseModel):
    name: str
    version: int = Field(description="The latest; they count from 0.")
    size: int
    mime_type: str


class Session(SessionSummary):
    runs: list[RunSummary]
    state: Fields
    artifacts: list[Artifact]


class Config(BaseModel):
    json_schema: Fields = Field(alias="schema")
    values: Fields = Field(description="What a run without a profile sees, less the secrets.")


class Profile(BaseModel):
    name: str
    values: Fields = Field(description="Those that the profile sets.")


class Sent(BaseModel):
    run_id: str | None = Field(description="The run that goes on because of it, if one was paused.")
