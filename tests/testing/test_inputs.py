"""The inputs that `check` comes to by itself."""

import re
from datetime import date
from typing import Any

import pytest
from pydantic import create_model

from graphflow import LocaleHandler, StartEvent, StopEvent, UserMessageEvent
from graphflow.testing import check
from tests.testing.planted import Number, graph
from tests.testing.test_check import one_step, violation

TIERS = [(0, 2.5, 4), (2.5, 31.5, 9), (31.5, 1e9, 40)]
TICKET = re.compile(r"[A-Z]{3}-\d{3}")


def between_tiers(kg):
    return 0 < kg < 100 and not any(low < kg < high for low, high, _ in TIERS)


def on_a_threshold_in_other_units(cents):
    euros = cents / 100
    return not (euros < 750 or euros > 750)


def paid_without_a_currency(hook):
    match hook.get("type"):
        case "invoice.paid":
            return "currency" not in hook


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "is_hit"),
    [
        (float, between_tiers),
        (int, on_a_threshold_in_other_units),
        (dict[str, Any], paid_without_a_currency),
        (date, lambda day: (day.month, day.day) == (2, 29)),
        (str, lambda text: re.search(r"order #(\d+)", text)),
        (str, lambda text: TICKET.match(text)),
    ],
)
def test_a_value_that_the_code_singles_out_is_tried(kind, is_hit, seed):
    given = create_model("Given", __base__=StartEvent, value=kind)

    async def work(start: given) -> StopEvent:
        assert not is_hit(start.value)
        return StopEvent()

    assert violation(graph(work), seed=seed).kind == "exception"


@pytest.mark.parametrize("is_hit", [lambda message: message.locale, lambda message: message.attachments])
def test_a_message_has_a_locale_or_attachments_if_the_code_reads_them(is_hit):
    async def work(message: UserMessageEvent) -> StopEvent:
        assert not is_hit(message)
        return StopEvent()

    assert violation(graph(work)).kind == "exception"


def test_a_translation_with_a_wrong_placeholder_is_found():
    async def greet(message: UserMessageEvent, t: LocaleHandler) -> StopEvent:
        return StopEvent(final_message=t("hello", name="Ada"))

    texts = {"en": {"hello": "Hello %{name}"}, "fr": {"hello": "Salut %{nom}"}}
    assert "locale='fr'" in violation(graph(greet), translations=texts).trace.steps[0]


def test_every_listed_input_is_tried():
    seen = set()
    check(one_step(seen.add), inputs=[Number(n=n) for n in range(30)], max_examples=10)
    assert seen == set(range(30))


def test_a_wildcard_is_filled_with_harmless_letters():
    seen = []

    async def work(message: UserMessageEvent) -> StopEvent:
        seen.extend(re.findall(r"run (.{9})", message.text))
        return StopEvent()

    check(graph(work), max_examples=100)
    assert seen and set("/;$`|&>*").isdisjoint("".join(seen))
