"""`run`, `resume`, `send` and `cancel`, with no terminal."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.sources import ADD, APPROVAL, DESK, ECHO, EXAMPLES, FRAGILE, INVOICE

HOSTILE = "[bold red]x[/] [/nope] :smile: \x1b[2J\x1b]0;title\x07 \x9b31m \u202e"


def printed_command(text):
    return shlex.split(re.search(r"graphflow (resume .*)", text)[1])


def test_only_the_result_goes_to_standard_output(cli, write):
    assert cli("run", write("flow.py", ECHO), "Grüezi") == (0, "Grüezi\n", "")


def test_json_input_makes_a_custom_start_event_and_a_typed_stop_is_printed(cli, write):
    outcome = cli("run", write("flow.py", ADD), '{"a": 1, "b": 2}')
    assert outcome.out == 'adding\n{\n  "total": 3\n}\n'


def test_json_stays_text_for_a_flow_that_takes_messages(cli, write):
    assert cli("run", write("flow.py", ECHO), '{"text": 1').out == '{"text": 1\n'


def test_a_dash_reads_the_input_as_people_save_it(cli, write):
    outcome = cli("run", write("flow.py", ADD), "-", "--json", stdin='\ufeff{"a": 1,\r\n"b": 2}\r\n')
    assert outcome.json["output"]["total"] == 3


def test_json_output_is_not_spoilt_by_what_steps_print(cli, write):
    outcome = cli("run", write("flow.py", "print('importing')" + ADD), '{"a": 1, "b": 2}', "--json")
    assert (outcome.json["status"], outcome.json["output_type"], outcome.json["path"]) == ("completed", "Sum", ["add"])
    assert outcome.err == "importing\nadding\n"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["hello"], "expected Numbers(a, b), got text"),
        (['{"a": 1}'], "b: Field required"),
        (['{"a": 1, "b": "two"}'], "(add at flow.py:"),
        (['{"a": 1,'], "not valid JSON"),
        ([], """Give it as JSON: '{"a": N, "b": N}'"""),
    ],
)
def test_input_that_does_not_fit_says_why(cli, write, given, message):
    outcome = cli("run", write("flow.py", ADD), *given)
    assert outcome.code == 1 and message in outcome.err and not outcome.out


def test_a_wrong_return_value_names_the_step_and_its_line(cli, write):
    outcome = cli("run", write("flow.py", ECHO.replace("StopEvent(final_message=message.text)", "'text'")), "hi")
    assert outcome.code == 1 and re.search(r"echo \(flow.py:\d+\) failed.*str", outcome.err)
    assert "Traceback" not in outcome.err


def test_a_failed_run_is_resumed_by_the_printed_command_and_repeats_nothing(cli, write):
    failed = cli("run", write("my flow.py", FRAGILE), "hi", "--store", "sqlite:///other.db")
    assert failed.code == 1 and "ship (my flow.py:16) failed: FileNotFoundError" in failed.err
    write("address", "Main Street")
    assert cli(*printed_command(failed.err))[:2] == (0, "Main Street\n")
    assert Path("charges").read_text() == "x"


def test_a_failure_is_json_too(cli, write):
    outcome = cli("run", write("flow.py", FRAGILE), "hi", "--json")
    assert (outcome.code, outcome.json["status"], outcome.json["errors"][0]["node"]) == (1, "failed", "ship")


def test_a_step_that_exits_does_not_pass_for_success(cli, write):
    outcome = cli(
        "run",
        write("flow.py", ECHO.replace("return StopEvent(final_message=message.text)", "raise SystemExit(0)")),
        "hi",
    )
    assert outcome.code == 1 and "SystemExit" in outcome.err


def test_tolerated_failures_are_printed_and_the_run_succeeds(cli, write):
    write("notes/good.md", "The kitchen opens at nine every day.")
    write("notes/bad.md", b"\xff\xfe")
    outcome = cli("run", EXAMPLES / "doc_digest", "notes")
    assert outcome.code == 0 and "Warning: read failed: Unreadable: bad.md" in outcome.err


def test_an_escalation_has_its_own_exit_code(cli):
    assert cli("run", EXAMPLES / "doc_digest", "nowhere") == (
        4,
        "",
        "Escalated: There is no file or folder 'nowhere'.\n",
    )


def test_sessions_are_kept_in_a_folder_that_git_ignores(cli, write):
    write("flow.py", ECHO)
    cli("run", "flow.py", "one", "--session", "s", "--user", "ada", "--state", '{"plan": "pro"}')
    again = cli("run", "flow.py", "two", "--session", "s", "--user", "ada", "--json")
    assert again.json["state"] == {"plan": "pro", "turns": 2}
    assert Path(".graphflow/.gitignore").read_text() == "*\n"
    assert "belongs to another user" in cli("run", "flow.py", "three", "--session", "s", "--user", "bob").err


def test_the_store_can_come_from_the_env_file(cli, write):
    write(".env", "GRAPHFLOW_STORE=sqlite:///mine.db")
    cli("run", write("flow.py", ECHO), "hi", "--session", "s")
    assert [each["id"] for each in cli("sessions", "list", "--json").json] == ["s"]
    assert Path("mine.db").exists() and not Path(".graphflow").exists()


def test_a_named_run_is_done_once(cli, write):
    write("address", "Main Street")
    outputs = [cli("run", write("flow.py", FRAGILE), "hi", "--run-id", "r1").out for _ in range(2)]
    assert outputs == ["Main Street\n"] * 2 and Path("charges").read_text() == "x"


def test_limits_are_set_and_lifted(cli, write):
    write("address", "Main Street")
    stopped = cli("run", write("flow.py", FRAGILE), "hi", "--max-steps", 1).err
    assert "max_steps=1" in stopped and "Raise the limit" in stopped
    assert cli("run", "flow.py", "hi", "--max-steps", 0).code == 0


def test_model_overrides_the_agents_own(cli, write):
    outcome = cli("run", write("flow.py", DESK), "hi", "--model", "no-such-model")
    assert outcome.code == 1 and "Unknown model 'no-such-model'" in outcome.err


@pytest.mark.parametrize("extra", [[], ["--json"]])
def test_text_never_becomes_markup_or_control_codes(cli, write, extra):
    outcome = cli("run", write("flow.py", ECHO), HOSTILE, "--session", "s", *extra)
    failing = cli("run", write("bad.py", ECHO.replace("return StopEvent(final_message=", "raise ValueError(")), HOSTILE)
    for text in (outcome.out, failing.err, cli("sessions", "show", "s").out):
        assert "[bold red]x[/] [/nope] :smile:" in text and not re.search("[\x07\x1b\x9b\u202e]", text)
    assert not extra or outcome.json["text"] == HOSTILE


@pytest.mark.parametrize(
    ("answer", "text"), [("yes", "approved"), ("n", "refused"), ('{"approved": false}', "refused")]
)
def test_a_run_that_waits_prints_how_to_answer(cli, write, answer, text):
    paused = cli("run", write("flow.py", APPROVAL), "the refund", stdin="yes\n")
    *command, blank = printed_command(paused.err)
    assert (paused.code, blank) == (3, '{"approved": true|false}') and "Approve the refund?" in paused.err
    assert cli(*command, answer)[:2] == (0, f"{text}\n")
    assert "takes no answer" in cli(*command, answer).err


def test_an_answer_that_does_not_fit_leaves_the_run_waiting(cli, write):
    request = cli("run", write("flow.py", APPROVAL), "it", "--session", "s", "--json").json["requests"][0]
    assert request["answers"]["Verdict"]["required"] == ["approved"]
    assert "approved: Input should be a valid boolean" in cli("resume", "flow.py", "s", "maybe").err
    assert cli("resume", "flow.py", "s", "y", "--request", request["id"]).out == "approved\n"


def test_a_paused_session_takes_no_new_run_until_it_is_cancelled(cli, write):
    cli("run", write("flow.py", APPROVAL), "it", "--session", "s")
    refused = cli("run", "flow.py", "more", "--session", "s")
    assert refused.code == 1 and "graphflow cancel flow.py" in refused.err
    assert cli("cancel", "flow.py", "s").code == 0
    assert cli("run", "flow.py", "more", "--session", "s").code == 3


def test_resume_with_no_run_takes_the_only_one_and_lists_several(cli, write):
    assert "0 runs that can go on" in cli("resume", write("flow.py", APPROVAL)).err
    cli("run", "flow.py", "one")
    assert "Approve one?" in cli("resume", "flow.py").err
    cli("run", "flow.py", "two")
    assert cli("resume", "flow.py").err.count("graphflow resume flow.py") == 2


def test_an_event_that_is_sent_early_is_kept(cli):
    orders = EXAMPLES / "order_machine"
    assert "keeps this Paid" in cli("send", orders, '{"payment": "p"}', "--session", "o").err
    assert "waiting to be shipped" in cli("run", orders, '{"order": "A7"}', "--session", "o").err
    assert cli("send", orders, '{"tracking": "t"}', "--session", "o")[:2] == (0, "Order A7 has been shipped.\n")


def test_the_printed_command_holds_no_password(cli, write, postgresql_url):
    url = re.sub(r"://([^:@/]+)@", r"://\1:hunter2@", postgresql_url)
    password = re.search(r"://[^:@/]+:([^@]+)@", url)[1]
    paused = cli("run", write("flow.py", APPROVAL), "it", "--store", url)
    assert paused.code == 3 and "--store URL" in paused.err and f":{password}@" not in paused.err


def test_a_file_given_as_the_input_is_told_how_to_be_read(cli, write):
    outcome = cli("run", write("flow.py", ADD), write("my numbers.json", '{"a": 1, "b": 2}'))
    assert outcome.code == 1 and "- < 'my numbers.json'" in outcome.err


@pytest.mark.parametrize("arguments", [("hi", "--run-id", ""), ("hi", "--session", ""), ("--session", "")])
def test_an_empty_id_as_from_an_unset_variable_is_refused(cli, write, arguments):
    outcome = cli("run", write("flow.py", ECHO), *arguments, stdin="hi\n")
    assert (outcome.code, outcome.out) == (1, "") and "must be a text of 1 to" in outcome.err


def test_a_late_answer_is_given_the_command_that_goes_on(cli, write):
    source = "import time\nfrom datetime import timedelta\nfrom graphflow import Expired\n" + APPROVAL
    source = source.replace("[Verdict]", "[Verdict | Expired]").replace(
        "verdict: Verdict", "verdict: Verdict | Expired"
    )
    source = source.replace("prompt=", "deadline=timedelta(hours=1), prompt=").replace("verdict.approved", "False")
    write("flow.py", source + "runner_options = {'clock': lambda: time.time() - 7200}")
    assert cli("run", "flow.py", "it", "--run-id", "r").code == 3
    write("flow.py", source)
    late = cli("resume", "flow.py", "r", "yes")
    assert late.code == 1 and "has expired" in late.err
    assert cli(*printed_command(late.err))[:2] == (0, "refused\n")


def test_a_key_that_is_given_twice_is_refused(cli, write):
    assert "'a' is given twice" in cli("run", write("add.py", ADD), '{"a": 1, "b": 2, "a": 3}').err
    assert "'n' is given twice" in cli("run", write("echo.py", ECHO), "hi", "--state", '{"n": 1, "n": 2}').err
    cli("run", write("flow.py", APPROVAL), "it", "--run-id", "r")
    assert "given twice" in cli("resume", "flow.py", "r", '{"approved": false, "approved": true}').err
    assert cli("resume", "flow.py", "r", "no").out == "refused\n"


@pytest.mark.parametrize("number", ["12345678901234567.89", "19.90"])
def test_a_decimal_in_json_has_the_digits_as_written(cli, write, number):
    given = '{"rows": [{"netAmount": N}], "extra": N}'.replace("N", number)
    out = cli("run", write("flow.py", INVOICE), given).out
    assert f"Decimal('{number}')" in out and out.endswith(" float\n")


def test_a_number_is_no_time_and_is_a_date_only_as_unix_time(cli, write):
    write("flow.py", INVOICE)
    assert "due: a number would be read as seconds" in cli("run", "flow.py", '{"due": 1830}').err
    assert "sent: a number would be read as seconds" in cli("run", "flow.py", '{"sent": 20240201}').err
    assert "datetime(2024, 2, 1, 0, 0" in cli("run", "flow.py", '{"sent": 1706745600}').out
    saving = cli("profiles", "save", EXAMPLES / "multilingual", "late", "--set", "policies.closes=18")
    assert "policies.closes: a number would be read as seconds" in saving.err


ALIASED = """
from typing import Literal
from uuid import UUID, uuid4
from pydantic import Field
from graphflow import StartEvent, StopEvent, Workflow, step

class Order(StartEvent):
    order_id: str = Field(alias="orderId")
    locale: Literal["en", "de"] = Field("en", alias="lang")
    id: UUID = Field(default_factory=uuid4)

class Shows(Workflow):
    @step
    async def show(self, order: Order) -> StopEvent:
        return StopEvent(final_message=f"{order.order_id} {order.locale}")
"""


def test_locale_sets_one_field_and_leaves_the_others_as_they_were_given(cli, write):
    command = ("run", write("flow.py", ALIASED), '{"orderId": "A"}', "--run-id", "r", "--locale")
    assert [cli(*command, "de").out for _ in range(2)] == ["A de\n"] * 2
    assert "--locale does not fit Order" in cli(*command, "fr").err


def test_the_keys_that_are_suggested_or_filled_in_are_the_aliases(cli, write):
    hint = cli("run", write("flow.py", ALIASED), "x").err
    assert (
        "Order(orderId, lang, id)" in hint and cli("run", "flow.py", shlex.split(hint.splitlines()[-1])[-1]).code == 0
    )
    write("asks.py", "from pydantic import Field\n" + APPROVAL.replace(": bool", ": bool = Field(alias='ok')"))
    assert '{"ok": true|false}' in cli("run", "asks.py", "it", "--run-id", "r").err
    assert cli("resume", "asks.py", "r", "yes").out == "approved\n"


def test_a_strict_event_takes_json_and_a_typed_word(cli, write):
    write("flow.py", INVOICE.replace("(StartEvent):", "(StartEvent, strict=True):"))
    out = cli("run", "flow.py", '{"day": "2024-01-01", "rows": [{"netAmount": 12345678901234567.80}]}').out
    assert "date(2024, 1, 1)" in out and "Decimal('12345678901234567.80')" in out
    assert "pieces: Input should be a valid integer" in cli("run", "flow.py", '{"pieces": "2"}').err
    write("asks.py", APPROVAL.replace("(ControlEvent):", "(ControlEvent, strict=True):"))
    cli("run", "asks.py", "it", "--run-id", "r")
    assert cli("resume", "asks.py", "r", "yes").out == "approved\n"
