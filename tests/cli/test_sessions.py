"""`sessions` and `profiles`."""

from pathlib import Path

import pytest

from tests.cli.sources import ADD, APPROVAL, ECHO, EXAMPLES

SHOP = EXAMPLES / "multilingual"


@pytest.fixture
def runs(cli, write):
    write("flow.py", ECHO)
    return [cli("run", "flow.py", text, "--session", "s", "--json").json["run_id"] for text in ("one", "two")]


def test_looking_makes_no_store(cli):
    assert cli("sessions", "list") == (0, "", "There are no sessions in this store.\n")
    assert not Path(".graphflow").exists()


def test_list_shows_each_sessions_latest_run(cli, write, runs):
    cli("run", write("ask.py", APPROVAL), "it", "--session", "t", "--user", "ada")
    _, newest, oldest = (line.split() for line in cli("sessions", "list").out.splitlines())
    assert newest[:3] + newest[-1:] == ["t", "Approval", "ada", "paused"]
    assert oldest[-2:] == [runs[1], "completed"]
    assert [each["id"] for each in cli("sessions", "list", "--user", "ada", "--json").json] == ["t"]


def test_show_has_the_events_and_the_state_at_any_record(cli, runs):
    assert 'StopEvent(final_message="two")' in cli("sessions", "show", "s").out
    assert cli("sessions", "show", runs[0], "--json").json["state"] == {"turns": 2}
    earlier = cli("sessions", "show", "s", "--at", 3, "--json").json
    assert earlier["state"] == {"turns": 1} and [run["id"] for run in earlier["runs"]] == runs[:1]
    assert "no record 99" in cli("sessions", "show", "s", "--at", 99).err


def test_a_session_in_two_applications_needs_app(cli, write, runs):
    cli("run", write("add.py", ADD), '{"a": 1, "b": 2}', "--session", "s")
    assert "pass --app" in cli("sessions", "show", "s").err
    assert "Sum(total=3)" in cli("sessions", "show", "s", "--app", "Add").out


def test_a_fork_goes_on_from_an_earlier_run(cli, runs):
    assert cli("sessions", "fork", "s", "--after", runs[0], "--into", "t").code == 0
    assert cli("run", "flow.py", "other", "--session", "t", "--json").json["state"] == {"turns": 2}
    assert "exists already" in cli("sessions", "fork", "s", "--into", "t").err


def test_prune_keeps_state_and_paused_runs_unless_told_otherwise(cli, write, runs):
    cli("run", write("ask.py", APPROVAL), "it", "--session", "t")
    assert cli("sessions", "prune", "--older-than", "1h").out == "Pruned 0 runs from 0 sessions.\n"
    assert cli("sessions", "prune", "--older-than", "0s").out == "Pruned 2 runs from 1 session.\n"
    assert cli("sessions", "show", "s", "--json").json["state"] == {"turns": 2}
    assert cli("resume", "ask.py", "t", "yes").out == "approved\n"
    cli("sessions", "prune", "--older-than", "0s", "--everything")
    assert cli("sessions", "list", "--json").json == []


def test_prune_refuses_an_age_with_no_unit(cli):
    assert cli("sessions", "prune", "--older-than", "30").code == 2


def test_a_saved_profile_is_laid_over_the_config_file(cli, write):
    write("sale.yml", "greet: no\npolicies:\n  free_shipping_from: 20")
    assert cli("profiles", "save", SHOP, "sale", "sale.yml", "--set", "policies.return_days=1").code == 0
    outcome = cli(
        "run", SHOP, "Versand? Rückgabe?", "--locale", "de", "--profile", "sale", "--config", SHOP / "zurich.yml"
    )
    assert outcome.out == "Sie können Artikel innerhalb eines Tages zurückgeben. Ab 20 CHF ist der Versand kostenlos.\n"
    saved = {"greet": False, "policies": {"free_shipping_from": 20, "return_days": 1}}
    assert cli("profiles", "list", SHOP, "--json").json == {"sale": saved}
    assert cli("profiles", "show", SHOP, "sale").json["greet"] is False
    assert "Did you mean 'sale'?" in cli("run", SHOP, "hi", "--profile", "sail").err
    cli("profiles", "delete", SHOP, "sale")
    assert cli("profiles", "list", SHOP, "--json").json == {}


def test_a_profile_that_does_not_fit_is_not_saved(cli):
    outcome = cli("profiles", "save", SHOP, "bad", "--set", "policies.return_days=-1", "--set", "shopp=x")
    assert outcome.code == 1 and "policies.return_days: " in outcome.err and "Did you mean 'shop'?" in outcome.err
    assert cli("profiles", "list", SHOP, "--json").json == {}


def test_replacing_a_profile_shows_the_values_that_it_had(cli):
    assert cli("profiles", "save", SHOP, "sale", "--set", "greet=no").err == ""
    assert cli("profiles", "save", SHOP, "sale", "--set", "greet=no").err == ""
    assert (
        'It replaces {"greet": false}' in cli("profiles", "save", SHOP, "sale", "--set", "policies.return_days=1").err
    )


def test_a_session_stands_for_its_latest_run_in_a_diagram(cli, write):
    cli("run", write("flow.py", ECHO), "one", "--session", "chat")
    cli("run", "flow.py", "two", "--session", "chat", "--run-id", "r2")
    drawn = cli("draw", "flow.py", "--run", "chat")
    assert drawn.code == 0 and drawn == cli("draw", "flow.py", "--run", "r2")
