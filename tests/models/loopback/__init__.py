"""Servers on 127.0.0.1 that speak each provider's wire format, and refuse what the real service refuses.

    with Loopback("claude", [Fail(503), Say(calls=[("lookup", {"order": 7})]), "Done."]) as server:
        await graphflow.run(Agent(..., model=server.llm()), "Hi")
        server.requests   # each one's .path, .headers and JSON .body

`server.env` holds the variables that send `server.model`, as a plain name, to the same server.
"""

from tests.models.loopback.script import KEY, Cut, Drop, Fail, Raw, Say, Stall
from tests.models.loopback.server import KINDS, Loopback

__all__ = ["KEY", "KINDS", "Cut", "Drop", "Fail", "Loopback", "Raw", "Say", "Stall"]
