"""A caller and the flow that they ask about. Routes reach runs and sessions through this, which checks the owner."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from graphflow.agents.events import Confirmation
from graphflow.engine.store import RunInfo, SessionInfo
from graphflow.events import ControlEvent, UserMessageEvent
from graphflow.graph.model import EventType
from graphflow.resources.model_calls import structured
from graphflow.runtime.errors import InputError, WrongUser, no_such_run, no_such_session
from graphflow.runtime.inputs import offered, start_event, to_event
from graphflow.runtime.runner import Runner
from graphflow.server import shapes
from graphflow.server.access import User
from graphflow.server.forms import input_schema
from graphflow.server.gate import USER
from graphflow.server.refusals import Refusal
from graphflow.server.service import Service

Name = Annotated[str, Path(max_length=1024, pattern=shapes.PRINTABLE)]
_FIRST_LANGUAGE = re.compile(r"[A-Za-z0-9_-]{1,64}")

_MISREAD = re.compile(r"/(events|graph|artifacts)$|/artifacts/|(^|/)\.\.?(/|$)")


def check_addressable(**ids: str | None) -> None:
    """Nothing is made under an id whose own address would be taken for another route, or be shortened by a client."""
    for field, id in ids.items():
        if id and (found := _MISREAD.search(id)):
            message = f"an id with {found[0]!r} there could not be reached by its address; choose another"
            raise Refusal(422, f"{field}: {message}", [((field,), message)])


@dataclass(frozen=True)
class Visit:
    """`user` is None for the holder of the server's token. What is another's looks just like what does not exist."""

    runner: Runner
    user: User | None
    locale: str | None
    show_errors: bool

    @property
    def user_id(self) -> str | None:
        return self.user.id if self.user else None

    @property
    def may_set_state(self) -> bool:
        return self.user is None or self.user.may_set_state

    def sees(self, session: SessionInfo) -> bool:
        return self.user is None or session.user == self.user.id

    async def sessions(self) -> list[SessionInfo]:
        return [each for each in await self.runner.store.sessions(self.runner.app, self.user_id) if each.seq]

    async def session(self, session: str) -> SessionInfo:
        info = await self.runner.store.session(self.runner.app, session)
        if info is None or not self.sees(info):
            raise no_such_session(self.runner.app, session)
        return info

    async def run(self, run_id: str) -> tuple[SessionInfo, RunInfo]:
        session, run = await self.runner.conductor.locate(run_id)
        if not self.sees(session):
            raise no_such_run(self.runner.app, run_id)
        return session, run

    async def start(self, order: shapes.StartRun) -> str:
        runner = self.runner
        if order.state and not self.may_set_state:
            raise Refusal(403, "you may not set a session's state")
        if self.user and order.user not in (None, self.user.id):
            raise Refusal(403, "you may not start a run for another user")
        check_addressable(session=order.session, run_id=order.run_id)
        event = self._start_event(order)
        known = await runner.store.run(runner.app, order.run_id) if order.run_id else None
        user = self.user_id or order.user
        # The runner checks the owner too, but only after it has waited for the session's turn.
        for name in filter(None, (known and known.session, order.session)):
            if session := await runner.store.session(runner.app, name):
                if not self.sees(session):
                    raise WrongUser(name)
                user = user or session.user
        chosen: Any = order.model_dump(include={"session", "run_id", "profile", "state", "if_paused"})
        return await runner.start(event, user=user, **chosen)

    async def resume(self, run_id: str, answer: Any, request: str | None) -> None:
        """For a run that has been found to be the caller's."""
        if self.user and answer is not None:
            requests = [each for each in (await self.runner.result(run_id)).requests if request in (None, each.id)]
            if len(requests) != 1:
                reason = "several open requests; say which, with `request`" if requests else "no such open request"
                raise Refusal(409, f"the run {run_id} has {reason}")
            answer, request = self.signed(answer, requests[0].event.answer_types()), requests[0].id
        await self.runner.start_resume(run_id, answer, request=request)

    def signed(self, answer: Any, types: Sequence[EventType]) -> Any:
        """Every answer passes here. A confirmation says who gave it, and a user cannot put another's name there."""
        if self.user is None:
            return answer
        if not self.user.may_answer:
            raise Refusal(403, "you may not answer requests")
        try:
            event = to_event(answer, offered(types))
        except ValueError as error:
            raise Refusal(422, f"the answer does not fit: {error}") from None
        return event.model_copy(update={"by": self.user.id}) if isinstance(event, Confirmation) else event

    def _start_event(self, order: shapes.StartRun) -> ControlEvent:
        try:
            event = start_event(self.runner.graph, order.input)
        except InputError as error:
            # The error itself names files of this machine; its cause does not.
            raise InputError(f"the input does not fit {self.runner.app}: {error.__context__ or error}") from None
        if (schema := input_schema(self.runner.graph)) and isinstance(event, UserMessageEvent):
            # The agent checks this too, but by then it is a failure, whose text the caller is not shown.
            try:
                structured(schema.model_validate_json, event.text)
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
        addresses = [each.uri for each in event.attachments] if isinstance(event, UserMessageEvent) else []
        if self.user and any(uri and not uri.startswith("https://") for uri in addresses):
            # A provider would read gs:// and the like with the server's rights, not the user's.
            raise Refusal(403, "an attachment must be sent as data, or have an https:// address")
        if order.locale and getattr(event, "locale", "") is None:
            event = event.model_copy(update={"locale": order.locale})
        return event


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _locale(
    request: Request,
    locale: Annotated[shapes.Locale | None, Query(description="For labels; by default `Accept-Language`.")] = None,
) -> str | None:
    accepted = _FIRST_LANGUAGE.match(request.headers.get("accept-language", ""))
    return locale or (accepted[0] if accepted else None)


LabelLocale = Annotated[str | None, Depends(_locale)]


async def _visit(
    request: Request,
    locale: LabelLocale,
    flow: Annotated[shapes.Id | None, Query(description="Not needed if only one flow is served.")] = None,
) -> Visit:
    service = service_of(request)
    runner = service.runner(flow)
    await runner.open()
    return Visit(runner, request.scope[USER], locale, service.show_errors)


async def _visits(
    request: Request,
    locale: LabelLocale,
    flow: Annotated[shapes.Id | None, Query(description="By default, all that are served.")] = None,
) -> list[Visit]:
    return [await _visit(request, locale, name) for name in ([flow] if flow else service_of(request).runners)]


Visiting = Annotated[Visit, Depends(_visit)]
Listing = Annotated[list[Visit], Depends(_visits)]
