"""Who is calling: the holder of the server's token, or a user whom the application's hook has recognised."""

from __future__ import annotations

import hmac
import inspect
import os
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from graphflow.runtime.inputs import MAX_ID_LENGTH
from graphflow.server.refusals import Refusal, ServerError

TOKEN_VARIABLE = "GRAPHFLOW_TOKEN"


@dataclass(frozen=True)
class User:
    """What an auth hook returns. A user sees only the sessions that were made under their `id`."""

    id: str
    _: KW_ONLY
    may_answer: bool = True
    """Turn it off where a flow's requests are for somebody else than the session's owner, such as a manager."""
    may_edit_profiles: bool = False
    may_set_state: bool = False
    """State is where a flow keeps what it trusts, such as a customer's plan, so writing it is a right."""

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and 0 < len(self.id) <= MAX_ID_LENGTH):
            raise ServerError(f"a user's id must be a text of 1 to {MAX_ID_LENGTH} characters")


AuthHook = Callable[[Request], User | str | Awaitable[User | str | None] | None]


def given_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


class Access:
    """With both a token and a hook, a request must pass both."""

    def __init__(self, token: str | None, hook: AuthHook | None) -> None:
        if token is not None and not (token.isascii() and token.isprintable() and token.split() == [token]):
            raise ServerError("a token must be printable ASCII without spaces, since it travels in a header")
        self._token = token
        self._hook = hook

    async def identify(self, request: Request) -> User | None:
        """None is the holder of the token, who sees and may do everything. Raises a 401."""
        if self._token is not None:
            scheme, _, offered = request.headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(offered.strip().encode(), self._token.encode()) and scheme.lower() == "bearer"):
                raise Refusal(401, "send the server's token, as the header `Authorization: Bearer TOKEN`")
            if self._hook is None:
                return None
        assert self._hook is not None
        # A plain function may block on a database, as FastAPI's own dependencies may.
        is_async = inspect.iscoroutinefunction(self._hook)
        found = self._hook(request) if is_async else await run_in_threadpool(self._hook, request)
        user = await found if inspect.isawaitable(found) else found
        if not user:
            raise Refusal(401, "sign in first")
        return user if isinstance(user, User) else User(user)
