"""Code executors."""

import asyncio
import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.genai import types

from graphflow import (
    Agent,
    BuiltInCodeExecutor,
    CodeResult,
    RunError,
    Runner,
    StandIn,
    UnsafeLocalCodeExecutor,
    VertexCodeExecutor,
    run,
)
from graphflow.testing import ScriptedModel
from tests.agents.reading import texts


async def execute(code, executor=None, **options):
    """What the model is told of its code, and the session's artifacts."""
    model = ScriptedModel([f"Let me see.\n```python\n{code}\n```\nIt prints 42.", "Done."])
    async with Runner(
        Agent("a", model=model, code_executor=executor or UnsafeLocalCodeExecutor()), **options
    ) as runner:
        result = await runner.run("hi", session="s")
        artifacts = dict((await runner.session("s")).artifacts)
    assert result.text == "Done." and result.graph.nodes["code"].kind == "code"
    *_, (_, asked), (_, told) = texts(model.requests[1])
    assert "It prints" not in asked
    return told, artifacts


async def test_output_goes_back_to_the_model_and_files_become_artifacts(store):
    code = "import os\nprint('é', 6 * 7)\nopen('a.csv', 'w').write('x')\nos.symlink('a.csv', 'link')"
    told, artifacts = await execute(code, store=store)
    assert "é 42" in told and "a.csv" in told and artifacts == {"a.csv": b"x"}


async def test_an_error_goes_back_to_the_model():
    assert "ZeroDivisionError" in (await execute("1 / 0"))[0]


async def test_the_code_gets_only_the_allowed_variables(monkeypatch):
    monkeypatch.setenv("OPEN", "yes")
    monkeypatch.setenv("API_KEY", "secret")
    told, _ = await execute(
        "import os; print(os.getenv('OPEN'), os.getenv('API_KEY'))", UnsafeLocalCodeExecutor(env=["OPEN"])
    )
    assert "yes None" in told


@pytest.mark.parametrize(
    ("code", "limits", "words"),
    [
        ("while True: pass", {"timeout": 0.2}, "stopped after 0.2 seconds"),
        ("while True: print('x' * 999)", {"max_output": 100}, "more than 100 bytes"),
        ("open('big', 'w').write('x' * 11)", {"max_file_bytes": 10}, "not kept"),
    ],
)
async def test_limits(code, limits, words):
    told, artifacts = await execute(code, UnsafeLocalCodeExecutor(**limits))
    assert words in told and len(told) < 300 and not artifacts


async def test_a_cancel_ends_the_process():
    started = asyncio.get_running_loop().create_future()

    async def hear(reader, writer):
        started.set_result(int(await reader.readline()))
        writer.close()

    async with await asyncio.start_server(hear, "127.0.0.1") as server:
        address = server.sockets[0].getsockname()
        report = f"socket.create_connection({address}).send(b'%d\\n' % os.getpid())"
        task = asyncio.create_task(execute(f"import os, socket, time\n{report}\ntime.sleep(99)"))
        pid = await started
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_a_stand_in_runs_no_code():
    class Fake(StandIn):
        async def execute_code(self, executor, code, context, proceed):
            return CodeResult(stdout=f"not run: {code}")

    assert "not run: 1 / 0" in (await execute("1 / 0", resources={StandIn: Fake()}))[0]


async def test_built_in_execution_is_asked_of_the_model():
    ran = types.Part(executable_code=types.ExecutableCode(code="print(1)", language="PYTHON"))
    model = ScriptedModel([[ran, "```python\nprint(1)\n``` gives 1."]])
    result = await run(Agent("a", model=model, code_executor=BuiltInCodeExecutor()), "hi")
    assert model.requests[0].config.tools[0].code_execution is not None and "code" not in result.graph.nodes


RUNTIME = "projects/p/locations/us-central1/reasoningEngines/1"
SANDBOX = f"{RUNTIME}/sandboxEnvironments/2"


def encoded(data):
    return base64.b64encode(data).decode()


class AgentRuntime(BaseHTTPRequestHandler):
    """Answers the SDK's requests as its source expects."""

    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.seen.append((self.command, self.path.rsplit("/", 1)[1], body))
        name = SANDBOX if "sandboxEnvironments" in self.path else RUNTIME
        reply = {"name": f"{name}/operations/3", "done": True, "response": {"name": name}}
        if self.path.endswith(":execute"):
            printed = {"mimeType": "application/json", "data": encoded(b'{"msg_out": "42", "msg_err": "careful"}')}
            file = {"data": encoded(b"{}"), "metadata": {"attributes": {"file_name": encoded(b"a.json")}}}
            reply = {"outputs": [printed, file]}
        elif self.command == "GET" and "operations" not in self.path:
            reply = {"name": name}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


async def test_vertex_runs_each_block_in_a_sandbox_that_it_deletes():
    import agentplatform
    from google.oauth2.credentials import Credentials

    with ThreadingHTTPServer(("127.0.0.1", 0), AgentRuntime) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            options = {"base_url": f"http://127.0.0.1:{server.server_port}"}
            client = agentplatform.Client(
                project="p", location="us-central1", credentials=Credentials("t"), http_options=options
            )
            executor = VertexCodeExecutor(client=client)
            told, artifacts = await execute("print(42)", executor)
        finally:
            server.shutdown()
    assert "42" in told and "careful" in told and artifacts == {"a.json": b"{}"} and executor.runtime == RUNTIME
    writes = [each for each in server.seen if each[0] != "GET"]
    assert [each[1] for each in writes] == ["reasoningEngines", "sandboxEnvironments", ":execute", "2"]
    assert writes[1][2]["ttl"] == "600s" and writes[3][0] == "DELETE"
    assert json.loads(base64.urlsafe_b64decode(writes[2][2]["inputs"][0]["data"])) == {"code": "print(42)\n"}


async def test_vertex_without_a_project_says_what_to_set(monkeypatch):
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    with pytest.raises(RunError, match="GOOGLE_CLOUD_PROJECT"):
        await execute("1", VertexCodeExecutor())


async def test_a_block_runs_once_whatever_it_imports():
    told, _ = await execute("import code, pdb\nprint(7, code.interact)")
    assert told.count("7 <function interact") == 1 and "errors" not in told


async def test_an_indented_block_runs():
    told, _ = await execute("   if True:\n       print(6 * 7)")
    assert told == "The code printed:\n42\n"


async def test_env_may_give_values():
    code = "import os\nprint(os.environ['GIVEN'], 'PATH' in os.environ)"
    assert "yes True" in (await execute(code, UnsafeLocalCodeExecutor(env={"GIVEN": "yes"})))[0]


async def test_a_longer_fence_may_hold_a_shorter_one():
    model = ScriptedModel(['````Python\nprint("""\n```\n""".count("`"))\n````', "Done."])
    await run(Agent("a", model=model, code_executor=UnsafeLocalCodeExecutor()), "hi")
    assert texts(model.requests[1])[-1][1] == "The code printed:\n3\n"


def test_a_value_of_env_that_is_no_text_is_refused_by_name():
    with pytest.raises(TypeError, match=r"env\['WORKERS'\] must be a text"):
        UnsafeLocalCodeExecutor(env={"WORKERS": 4})
