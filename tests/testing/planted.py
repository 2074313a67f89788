"""Small flows with one planted bug each. `make(fixed)` gives the flow and what to pass to `check`."""

import asyncio
from datetime import timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from graphflow import (
    Agent,
    AgentInstanceTopic,
    ControlEvent,
    ExceptionEvent,
    Expired,
    FunctionTool,
    GraphBuilder,
    InputRequest,
    Llm,
    RunContext,
    StartEvent,
    StopEvent,
    ThreadContext,
    ToolContext,
    UserMessageEvent,
    Workflow,
    exit_loop,
    step,
)
from graphflow.testing import approved, at_most, before, eventually, never


class Bug(NamedTuple):
    make: object
    kind: str


BUGS = {}


def bug(kind):
    def register(make):
        BUGS[make.__name__] = Bug(make, kind)
        return make

    return register


def graph(*nodes):
    builder = GraphBuilder("flow")
    for node in nodes:
        node, options = node if isinstance(node, tuple) else (node, {})
        builder.add_node(node, **options)
    return builder


class Number(StartEvent):
    n: int


class Numbers(StartEvent):
    items: list[int]


class Claim(StartEvent):
    order: int
    amount: int = Field(gt=0)


class A(ControlEvent):
    n: int = 0


class B(ControlEvent):
    n: int = 0


class C(ControlEvent):
    n: int = 0


class Decision(ControlEvent):
    approved: bool


class Bank:
    def __init__(self):
        self.charges = {}

    def charge(self, amount, key=None):
        self.charges.setdefault(key or len(self.charges), amount)
        return sum(self.charges.values())


@bug("invariant")
def skipped_approval_at_a_threshold(fixed):
    async def triage(claim: Claim) -> A | InputRequest[Decision]:
        is_small = claim.amount < 500 if fixed else claim.amount <= 500
        return A(n=claim.amount) if is_small else InputRequest[Decision]()

    async def decide(claim: Claim, decision: Decision) -> A | StopEvent:
        return A(n=claim.amount) if decision.approved else StopEvent()

    async def pay(payment: A) -> StopEvent:
        return StopEvent(result=payment.n)

    return graph(triage, decide, pay), {"invariants": [approved("pay", where=lambda c: c.args["payment"].n >= 500)]}


@bug("invariant")
def double_refund_on_the_second_message(fixed):
    context = ThreadContext if fixed else RunContext

    async def look_up(claim: Claim, memory: context) -> A | StopEvent:
        return StopEvent() if claim.order in await memory.get("refunded", []) else A(n=claim.order)

    async def refund(order: A, memory: context) -> StopEvent:
        await memory.update("refunded", lambda done: [*done, order.n], [])
        return StopEvent()

    return graph(look_up, refund), {"turns": 2, "invariants": [at_most("refund", 1, per="n")]}


@bug("conflict")
def lost_update(fixed):
    class Tally(Workflow):
        @step
        async def spread(self, start: Numbers) -> list[A]:
            return [A(n=n) for n in start.items]

        @step
        async def add(self, item: A, context: RunContext) -> B:
            if fixed:
                await context.update("total", lambda total: total + item.n, 0)
            else:
                await context.set("total", await context.get("total", 0) + item.n)
            return B()

        @step
        async def report(self, done: list[B], context: RunContext) -> StopEvent:
            return StopEvent(result=await context.get("total", 0))

    return Tally, {}


@bug("stall")
def starved_join(fixed):
    async def price(start: Number) -> A:
        return A(n=start.n)

    async def discount(start: Number) -> B | None:
        return B(n=5) if start.n > 0 else None

    async def total(price: A, discount: (B | None) if fixed else B) -> StopEvent:
        return StopEvent(result=price.n - (discount.n if discount else 0))

    return graph(price, discount, total), {}


@bug("limit")
def loop_that_never_ends_for_some_input(fixed):
    async def begin(start: Number) -> A:
        return A(n=start.n)

    async def halve(value: A) -> A | StopEvent:
        return StopEvent() if (value.n <= 0 if fixed else value.n == 0) else A(n=value.n // 2)

    return graph(begin, halve), {}


@bug("crash")
def charged_twice_after_a_resume(fixed):
    async def charge(claim: Claim, bank: Bank, topic: AgentInstanceTopic) -> A:
        return A(n=bank.charge(claim.amount, topic.idempotency_key if fixed else None))

    async def receipt(total: A) -> StopEvent:
        return StopEvent(result=total.n)

    return graph(charge, receipt), {"resources": lambda: {Bank: Bank()}}


@bug("exception")
def kept_in_memory_across_a_restart(fixed):
    class Cache(dict):
        pass

    async def load(start: Number, cache: Cache) -> A:
        cache["n"] = start.n
        return A(n=start.n)

    async def use(loaded: A, cache: Cache) -> StopEvent:
        return StopEvent(result=loaded.n if fixed else cache["n"])

    return graph(load, use), {"resources": lambda: {Cache: Cache()}, "restart": lambda given: given[Cache].clear()}


@bug("race")
def result_in_order_of_arrival(fixed):
    async def spread(start: Numbers) -> list[A]:
        return [A(n=n) for n in start.items]

    async def work(item: A, context: RunContext) -> B:
        await context.update("seen", lambda seen: [*seen, item.n], [])
        return B(n=item.n)

    async def report(done: list[B], context: RunContext) -> StopEvent:
        return StopEvent(result=[each.n for each in done] if fixed else await context.get("seen", []))

    return graph(spread, work, report), {}


@bug("race")
def two_stops_that_race_behind_sleeps(fixed):
    async def cached(start: Number) -> A if fixed else StopEvent:
        await asyncio.sleep(1)
        return A(n=1) if fixed else StopEvent(result=1)

    async def fresh(start: Number) -> B if fixed else StopEvent:
        await asyncio.sleep(60)
        return B(n=2) if fixed else StopEvent(result=2)

    async def choose(cached: A, fresh: B) -> StopEvent:
        return StopEvent(result=fresh.n)

    return graph(cached, fresh, *[choose] * fixed), {}


@bug("exception")
def division_by_an_empty_list(fixed):
    async def spread(start: Numbers) -> list[A]:
        return [A(n=n) for n in start.items]

    def mean(items: list[A]) -> StopEvent:
        return StopEvent(result=sum(each.n for each in items) / (max(len(items), 1) if fixed else len(items)))

    return graph(spread, mean), {}


@bug("changed event")
def sorted_in_place(fixed):
    async def smallest(start: Numbers) -> StopEvent:
        items = list(start.items) if fixed else start.items
        items.sort()
        return StopEvent(result=items[:1])

    return graph(smallest), {}


@bug("round trip")
def event_that_cannot_be_stored(fixed):
    class Pairs(ControlEvent):
        pairs: list[tuple[int, int]] if fixed else list

    async def pair(start: Numbers) -> Pairs:
        return Pairs(pairs=list(enumerate(start.items)))

    async def count(event: Pairs) -> StopEvent:
        return StopEvent(result=len(event.pairs))

    return graph(pair, count), {}


@bug("exception")
def gap_between_guards(fixed):
    async def score(start: Number) -> A:
        return A(n=start.n)

    async def low(score: A) -> StopEvent:
        return StopEvent(result="low")

    async def high(score: A) -> StopEvent:
        return StopEvent(result="high")

    builder = graph(score, low, high).add_edge("score", "low", when=lambda score: score.n < 750)
    return builder.add_edge("score", "high", when=lambda score: score.n >= 750 if fixed else score.n > 750), {}


@bug("invariant")
def expiry_taken_for_a_yes(fixed):
    async def ask(claim: Claim) -> InputRequest[Decision | Expired]:
        return InputRequest[Decision | Expired](deadline=timedelta(days=3))

    async def decide(answer: Decision | Expired) -> A | StopEvent:
        return A() if getattr(answer, "approved", not fixed) else StopEvent()

    async def pay(payment: A) -> StopEvent:
        return StopEvent()

    return graph(ask, decide, pay), {"invariants": [approved("pay")]}


@bug("invariant")
def retry_that_is_not_idempotent(fixed):
    async def charge(claim: Claim, bank: Bank, topic: AgentInstanceTopic) -> StopEvent:
        bank.charge(claim.amount, topic.idempotency_key if fixed else f"{topic.idempotency_key}-{topic.attempt}")
        return StopEvent()

    def charged_once(trace):
        assert len(trace.resources[Bank].charges) <= 1

    return graph((charge, {"retry": 3})), {"resources": lambda: {Bank: Bank()}, "invariants": [charged_once]}


@bug("exception")
def broken_error_handler(fixed):
    async def fetch(start: Number) -> A:
        return A(n=start.n)

    async def fall_back(error: ExceptionEvent) -> A:
        return A(n=error.inputs["start" if fixed else "event"].n)

    async def finish(value: A) -> StopEvent:
        return StopEvent(result=value.n)

    return graph(fetch, (fall_back, {"handles": ["fetch"]}), finish), {}


@bug("invariant")
def no_release_after_a_timeout(fixed):
    async def reserve(start: Number) -> A:
        return A()

    async def ship(reserved: A) -> B:
        return B()

    async def give_up(error: ExceptionEvent) -> B | StopEvent:
        return StopEvent() if error.error_type == "TimeoutError" and not fixed else B()

    async def release(done: B) -> StopEvent:
        return StopEvent()

    flow = graph(reserve, (ship, {"timeout": 30}), (give_up, {"handles": ["ship"]}), release)
    return flow, {"invariants": [eventually("release", after="reserve")]}


@bug("invariant")
def audit_beside_the_action(fixed):
    async def audit(start: Number) -> A:
        return A()

    async def erase(given: A if fixed else Number) -> B:
        return B()

    async def finish(audited: A, erased: B) -> StopEvent:
        return StopEvent()

    return graph(audit, erase, finish), {"invariants": [before("audit", "erase")]}


@bug("stall")
def locks_taken_in_both_orders(fixed):
    class Locks:
        def __init__(self):
            self.first, self.second = asyncio.Lock(), asyncio.Lock()

    async def hold(outer, inner):
        async with outer:
            await asyncio.sleep(1)
            async with inner:
                pass

    async def left(start: Number, locks: Locks) -> A:
        await hold(locks.first, locks.second)
        return A()

    async def right(start: Number, locks: Locks) -> B:
        await (hold(locks.first, locks.second) if fixed else hold(locks.second, locks.first))
        return B()

    async def finish(a: A, b: B) -> StopEvent:
        return StopEvent()

    return graph(left, right, finish), {"resources": lambda: {Locks: Locks()}}


@bug("exception")
def models_text_read_as_a_number(fixed):
    async def rate(message: UserMessageEvent, llm: Llm) -> StopEvent:
        prompt = f"Rate this from 1 to 5: {message.text}"
        return StopEvent(result=await llm.complete(prompt, schema=int) if fixed else int(await llm.complete(prompt)))

    return graph(rate), {}


@bug("exception")
def undeclared_return(fixed):
    class Ticket(StartEvent):
        team: Literal["billing", "technical", "sales"]
        is_urgent: bool

    async def route(ticket: Ticket) -> A | B:
        if ticket.team == "billing":
            return A()
        return B() if ticket.team == "technical" or not ticket.is_urgent or fixed else None

    async def finish(routed: A | B) -> StopEvent:
        return StopEvent()

    return graph(route, finish), {}


@bug("invariant")
def state_machine_that_ships_a_cancelled_order(fixed):
    class Paid(ControlEvent):
        pass

    class Cancel(ControlEvent):
        pass

    async def wait(event: Number | A) -> InputRequest[Paid | Cancel]:
        return InputRequest[Paid | Cancel]()

    async def cancel(event: Cancel, context: RunContext) -> A:
        await context.set("cancelled", True)
        return A()

    async def on_paid(event: Paid, context: RunContext) -> B | StopEvent:
        return StopEvent() if await context.get("cancelled" if fixed else "canceled") else B()

    async def ship(event: B) -> StopEvent:
        return StopEvent()

    return graph(wait, cancel, on_paid, ship), {"invariants": [never("ship", after="cancel")]}


def wire_money(account: str, amount: int) -> str:
    raise AssertionError("a tool acted")


def agent(name, **options):
    return Agent(name=name, model="gemini-3.5-flash", **{"instruction": "Help.", **options})


@bug("invariant")
def tool_unguarded_in_a_sub_agent(fixed):
    guarded = FunctionTool(wire_money, require_confirmation=True)
    helper = agent("helper", tools=[guarded if fixed else wire_money])
    return agent("desk", tools=[guarded], children=[helper]), {"invariants": [approved("wire_money")]}


@bug("exception")
def template_that_a_transfer_leaves_empty(fixed):
    def remember(context):
        context.state["plan"] = "pro"

    billing = agent("billing", instruction="The plan is {plan?}." if fixed else "The plan is {plan}.")
    return agent("desk", children=[agent("sales", before_agent_callback=remember), billing]), {}


@bug("invariant")
def verified_for_another_account(fixed):
    def verify(account: str, tool_context: ToolContext) -> bool:
        tool_context.state.setdefault("verified", []).append(account)
        return True

    def require_verification(context, tool, args, tool_context):
        verified = tool_context.state.get("verified", [])
        if tool.name == "wire_money" and not (args.get("account") in verified if fixed else verified):
            return {"error": "Verify the account first."}
        return None

    desk = agent("desk", tools=[verify, wire_money], before_tool_callback=require_verification)
    return desk, {"real_tools": ["verify"], "invariants": [before("verify", "wire_money", per="account")]}


@bug("exception")
def callback_that_forgets_an_optional_result(fixed):
    class Customer(BaseModel):
        name: str
        email: str | None

    def find_customer(name: str) -> Customer:
        raise AssertionError("a tool acted")

    def mask(context, tool, args, tool_context, response):
        found = response.get("result")
        if found and (found["email"] or not fixed):
            return {**found, "email": found["email"].partition("@")[2]}
        return None

    return agent("desk", tools=[find_customer], after_tool_callback=mask), {}


@bug("invariant")
def escalation_that_skips_the_rest_of_a_sequence(fixed):
    critic = agent("critic", tools=[exit_loop])
    review = Agent(name="review", flow="loop", max_iterations=2, children=[critic]) if fixed else critic

    def is_published(trace):
        return trace.status == "failed" or bool(trace.calls("publisher"))

    return Agent(name="paper", flow="sequential", children=[review, agent("publisher")]), {"invariants": [is_published]}
