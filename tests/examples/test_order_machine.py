"""The order state machine."""

import pytest

from examples.order_machine.agent import STATES, TRANSITIONS, Cancelled, Paid, PaymentFailed, Shipped, build, root_agent
from graphflow import AnswerError, CompileError, Runner

PAID, SHIPPED, CANCELLED = Paid(payment="p"), Shipped(tracking="t"), Cancelled(reason="r")


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([PAID, SHIPPED], "shipped"),
        ([PaymentFailed(may_retry=True), PaymentFailed(may_retry=True), PAID, SHIPPED], "shipped"),
        ([SHIPPED, PAID], "shipped"),
        ([PaymentFailed(may_retry=False)], "declined"),
        ([CANCELLED], "cancelled"),
        ([PAID, CANCELLED], "refunded"),
    ],
)
async def test_events_move_the_order_with_a_new_runner_for_each(sqlite_url, events, status):
    async with Runner(root_agent, store=sqlite_url) as runner:
        await runner.run({"order": "A7"}, session="A7")
    for event in events:
        async with Runner(root_agent, store=sqlite_url) as runner:
            result = await runner.send(event, session="A7")
    assert (result.status, result.output.result["status"]) == ("completed", status)


async def test_a_webhook_that_comes_twice_counts_once():
    async with Runner(root_agent) as runner:
        await runner.run({"order": "A7"}, session="A7")
        for _ in range(2):
            result = await runner.send(PaymentFailed(may_retry=True), session="A7", key="hook-1")
        assert result.path.count("awaiting_payment") == 2


async def test_only_an_unpaid_order_expires():
    now = [0.0]
    async with Runner(root_agent, clock=lambda: now[0]) as runner:
        unpaid, _ = [await runner.run({"order": name}, session=name) for name in ("A", "B")]
        await runner.send(PAID, session="B")
        now[0] = 29 * 60
        assert await runner.wake_due() == []
        now[0] = 31 * 60
        assert [each.text for each in await runner.wake_due()] == ["Order A was not paid in time."]
        with pytest.raises(AnswerError):
            await runner.resume(unpaid.run_id, PAID)


def test_a_mistake_in_the_table_is_a_compile_error():
    with pytest.raises(CompileError, match="Did you mean 'shipped'"):
        build(STATES, [each._replace(target="shiped") if each.target == "shipped" else each for each in TRANSITIONS])
