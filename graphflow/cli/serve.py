"""`graphflow serve`: the HTTP API and the web page."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from graphflow.cli.failures import CliError
from graphflow.cli.options import RunnerFlags, argument, grouped, option


@grouped
def serve(
    targets: Annotated[list[str], argument("TARGET...", "One flow, or several.")],
    *,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, option("NAME", "A name that it is reached by.", "--allow-host")] = None,
    allow_origin: Annotated[list[str] | None, option("URL", "A site that may call it.", "--allow-origin")] = None,
    auth: Annotated[str | None, option("MODULE:NAME", "A function from a request to its user.", "--auth")] = None,
    user: Annotated[str | None, option("ID", "Take the token's holder to be this user.", "--user")] = None,
    show_errors: Annotated[bool, typer.Option("--show-errors", help="Send exceptions' texts to callers.")] = False,
    temporal: Annotated[str | None, option("HOST:PORT", "Leave runs to Temporal's workers.", "--temporal")] = None,
    tracing: Annotated[bool, typer.Option("--tracing", help="Make OpenTelemetry spans.")] = False,
    flags: RunnerFlags,
) -> None:
    """Serve flows over HTTP, with a web page.

    Callers need the token in $GRAPHFLOW_TOKEN. If that is not set, a random one is printed as a link.
    """
    import logging
    from urllib.parse import quote

    from graphflow.cli.runners import make_runner
    from graphflow.cli.terminal import clean, note, say
    from graphflow.server import access, app, hosting

    class Cleaned(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return clean(super().format(record))

    if auth and user:
        raise typer.BadParameter("it is --auth that says who the user is", param_hint="--user")
    holder = access.User(user, may_edit_profiles=True, may_set_state=True) if user else None
    runners = [make_runner(target, **asdict(flags), temporal=temporal, tracing=tracing or None) for target in targets]
    given = access.given_token()  # only now, as a target's .env may set it
    token = given or (None if auth else app.new_token())
    served = app.create_app(
        runners,
        token=token,
        auth=_hook(auth) if auth else (lambda _: holder) if holder else None,
        hosts=[host, *(allow_host or ())],
        origins=allow_origin or (),
        show_errors=show_errors,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(Cleaned("%(asctime)s %(message)s", "%H:%M:%S"))
    if not (log := logging.getLogger("graphflow")).hasHandlers():
        log.addHandler(handler)
    log.setLevel(logging.INFO)

    with hosting.listen(host, port) as listener:
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host) or (f"[{host}]" if ":" in host else host)
        # A fragment is never sent to a server, so the token is in no access log and no Referer.
        link = f"http://{name}:{listener.getsockname()[1]}/" + (f"#token={quote(token)}" if token and not given else "")

        def announce() -> None:
            say(f"Serving {', '.join(runner.app for runner in runners)} at {link}")
            if given:
                note((f"The token is that of ${access.TOKEN_VARIABLE}.", "dim"))
            if listener.getsockname()[0] not in ("127.0.0.1", "::1"):
                note(("Other machines can reach this server, and HTTP is not encrypted: put TLS in front.", "yellow"))

        hosting.host(served, listener, announce)


def _hook(name: str) -> Any:
    import pkgutil
    import sys

    sys.path.append("")
    try:
        hook = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CliError(f"--auth {name} cannot be loaded: {error}") from error
    if not callable(hook):
        raise CliError(f"--auth takes a function, as in myapp.auth:who, but {name} is a {type(hook).__name__}")
    return hook
