"""A Valkey or Redis server as the store sees it: the client, the names of keys, and the check that it keeps data."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from graphflow.engine.store import StoreError
from graphflow.errors import needs_extra
from graphflow.stores.backend import FORMAT, Unavailable, check_format
from graphflow.stores.urls import ServerUrl

with needs_extra("valkey", "The Valkey store"):
    import valkey

T = TypeVar("T")
Command = Sequence[str | bytes | int | float]

CHUNK = 1000
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def _flag(given: str) -> bool:
    return _FLAGS[given.lower()]


_OPTIONS: dict[str, Callable[[str], object]] = {
    "volatile": _flag,
    "ssl_check_hostname": _flag,
    "db": int,
    "socket_timeout": float,
    "socket_connect_timeout": float,
    **dict.fromkeys(["prefix", "username", "password", "client_name"], str),
    **dict.fromkeys(["ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_cert_reqs"], str),
}


class ValkeyServer:
    def __init__(self, url: ServerUrl) -> None:
        self.label = f"The Valkey store at {url.address}"
        options = _read_options(url)
        self._volatile = options.pop("volatile", False)
        self._prefix = options.pop("prefix", "graphflow").replace("%", "%25").replace(":", "%3A")
        try:
            self._client: Any = valkey.Valkey.from_url(
                url.without_options(url.scheme), valkey_connect_func=self._on_connect, **options
            )
        except ValueError:  # Its message may quote the password.
            raise url.malformed() from None
        self._scripts: dict[str, Any] = {}

    def key(self, kind: str, *names: str) -> str:
        """The names are escaped already, so with their colons escaped too no two keys can meet."""
        return ":".join([self._prefix, kind, *[name.replace(":", "%3A") for name in names]])

    def call(self, *command: str | bytes | int | float) -> Any:
        return self._explained(lambda: self._client.execute_command(*command))

    def call_all(self, commands: Iterable[Command]) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return list(self._explained(pipeline.execute))

    def script(self, source: str, arguments: Command) -> Any:
        if source not in self._scripts:
            self._scripts[source] = self._client.register_script(source)
        return self._explained(lambda: self._scripts[source](args=arguments))

    def fields(self, key: str, names: Sequence[str | bytes | int]) -> list[bytes | None]:
        return [value for values in self.call_all(chunked("HMGET", key, names)) for value in values]

    def close(self) -> None:
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _explained(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (valkey.ConnectionError, valkey.TimeoutError, OSError) as error:
            raise Unavailable(f"{self.label} is not available: {error}") from error
        except valkey.ReadOnlyError as error:
            self.close()  # After a failover the same address leads to the new primary, but only for a new connection.
            raise Unavailable(f"{self.label} is not available: the server is a read-only replica.") from error
        except valkey.ValkeyError as error:
            if "maxmemory" in str(error):
                raise StoreError(f"{self.label} cannot grow: the server's memory is full (maxmemory).") from error
            # A failed pipeline's message quotes the command, and so users' data, before the cause.
            raise StoreError(f"{self.label} failed: {str(error).rpartition('caused error: ')[2]}") from error

    def _on_connect(self, connection: Any) -> None:
        """Each new connection is checked, since the server may have been restarted with other settings."""

        def ask(*command: str | int) -> Any:
            connection.send_command(*command)
            return connection.read_response()

        try:
            connection.on_connect()
            if not self._volatile:
                self._check_durable(dict(line.partition(":")[::2] for line in ask("INFO").decode().splitlines()))
            if (version := ask("GET", self.key("format"))) is None:
                ask("SET", self.key("format"), FORMAT, "NX")
                version = ask("GET", self.key("format"))
            check_format(int(version) if version.isdigit() else None, self.label)
        except StoreError:
            connection.disconnect()
            raise

    def _check_durable(self, info: dict[str, str]) -> None:
        # The volatile-* policies evict only keys that expire, and none of ours does.
        if info.get("aof_enabled") != "1":
            fault = "does not persist every write, so a restart would lose runs. Set 'appendonly yes'"
        elif info.get("maxmemory_policy", "").startswith("allkeys"):
            fault = "evicts keys when it is full, which would lose runs. Set 'maxmemory-policy noeviction'"
        else:
            return
        raise Unavailable(f"{self.label} {fault} on the server, or add ?volatile=true to the URL if this is meant.")


def chunked(command: str, key: str, items: Sequence[str | bytes | int]) -> list[Command]:
    return [(command, key, *items[start : start + CHUNK]) for start in range(0, len(items), CHUNK)]


def _read_options(url: ServerUrl) -> dict[str, Any]:
    url.refuse_unknown(_OPTIONS, ours=())
    if "," in url.address or not (url.path.strip("/") or "0").isdecimal():
        raise StoreError(f"A Valkey store's URL has one host and a database number: {url.scheme}://host:6379/0.")
    options: dict[str, Any] = {"socket_timeout": 30, "socket_connect_timeout": 10, "socket_keepalive": True}
    if url.scheme in ("valkeys", "rediss"):
        options["ssl_check_hostname"] = url.options.get("ssl_cert_reqs") != "none"  # The client's default is not to.
    elif any(name.startswith("ssl_") for name in url.options):
        raise StoreError(f"The ssl options of a Valkey store need a URL that begins with {url.scheme}s://.")
    for name, given in url.options.items():
        try:
            options[name] = _OPTIONS[name](given)
        except (KeyError, ValueError):
            raise StoreError(f"The option {name!r} in the store's URL cannot be {given!r}.") from None
    if "db" in options and (number := url.path.strip("/")) and int(number) != options["db"]:
        raise StoreError(f"The store's URL names two databases, /{number} and db={options['db']}. Remove one.")
    return options
