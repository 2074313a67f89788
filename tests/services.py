"""Real PostgreSQL and Valkey servers on loopback, which a test can start, kill and start again."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

INSTALLED = Path(__file__).resolve().parent.parent / ".services" / "stores" / "bin"


class MissingService(Exception):
    pass


def with_options(url, **options):
    """A store's URL with more options, such as `lease=0.5`."""
    return url + ("&" if "?" in url else "?") + "&".join(f"{name}={value}" for name, value in options.items())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_program(name, *alternatives):
    for candidate in (INSTALLED / name, *alternatives):
        if found := shutil.which(candidate):
            return Path(found)
    raise MissingService(f"{name} is not installed: run .ci/services")


class Server:
    """Runs inside a `with`. It keeps its port and its data across `kill` and `start`."""

    kill_signal = signal.SIGKILL
    account = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="graphflow-server-"))
        self.process = None
        try:
            self.prepare()
            for attempts_left in (2, 1, 0):  # Another test may take the port first.
                self.port = free_port()
                try:
                    self.start()
                    return self
                except ChildProcessError:
                    if not attempts_left:
                        raise
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def start(self):
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=output, stderr=subprocess.STDOUT, **self.account
            )
        deadline = time.monotonic() + 60
        while "ready to accept connections" not in log.read_text().lower():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise ChildProcessError(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.01)

    def kill(self):
        """End it as a crash would."""
        if self.process is not None:
            self.process.send_signal(self.kill_signal)
            self.process.wait()


class Postgres(Server):
    """`settings` are the server's own. Without `fsync="on"` it survives being killed, but not a power cut."""

    kill_signal = signal.SIGQUIT  # An immediate shutdown with no checkpoint. SIGKILL would orphan its children.

    def __init__(self, **settings):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        self.programs = find_program("initdb", *debian, "initdb").resolve().parent
        self.settings = {"fsync": "off", "max_connections": 300, "shared_buffers": "32MB", **settings}
        if os.geteuid() == 0:  # It refuses to run as root.
            self.account = {"user": "nobody", "group": 65534, "extra_groups": []}

    @property
    def url(self):
        return f"postgresql://graphflow@127.0.0.1:{self.port}/postgres"

    def prepare(self):
        if self.account:
            shutil.chown(self.folder, "nobody")
        options = ["-D", "data", "-U", "graphflow", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        command = [self.programs / "initdb", *options]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)

    def command(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", **self.settings}
        return [self.programs / "postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]


class Valkey(Server):
    """`settings` are the server's own, with underscores for hyphens."""

    def __init__(self, **settings):
        self.program = find_program("valkey-server", "valkey-server", "redis-server")
        self.settings = {"appendonly": "yes", "save": "", **settings}

    @property
    def url(self):
        return f"valkey://127.0.0.1:{self.port}/0"

    def command(self):
        ports = {"port": 0, "tls_port": self.port} if "tls_cert_file" in self.settings else {"port": self.port}
        command = [self.program, "--bind", "127.0.0.1"]
        for name, value in {**ports, **self.settings}.items():
            command += [f"--{name.replace('_', '-')}", str(value)]
        return command
