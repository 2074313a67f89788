"""Flows for the diagram tests, which between them use every kind of edge and mark."""

from random import Random

from graphflow import (
    START,
    Agent,
    ControlEvent,
    EscalationEvent,
    ExceptionEvent,
    FunctionTool,
    GraphBuilder,
    InputRequest,
    Retry,
    StartEvent,
    StopEvent,
    ThreadContext,
    ToolContext,
    UserMessageEvent,
)


class Document(ControlEvent):
    text: str


class Summary(ControlEvent):
    text: str


class Draft(ControlEvent):
    text: str
    round: int = 1


class Feedback(ControlEvent):
    round: int


class Outline(ControlEvent):
    text: str


class Approval(ControlEvent):
    approved: bool


def essay():
    async def write(topic: UserMessageEvent, feedback: Feedback | None) -> Draft:
        """Writes a draft."""
        return Draft(text=topic.text, round=feedback.round + 1 if feedback else 1)

    async def review(draft: Draft) -> Feedback | StopEvent:
        return StopEvent(final_message=draft.text) if draft.round == 3 else Feedback(round=draft.round)

    return GraphBuilder("essay").add_node(write, retry=3, timeout=30).add_node(review, max_executions=5).build()


def report():
    """A fan-out and its join, a sub-graph with a loop, a wait, guards, an escalation and a handler.

    The word `flaky` fails once and the word `broken` always.
    """
    tried = set()

    async def split(message: UserMessageEvent, state: ThreadContext) -> list[Document]:
        await state.set("words", message.text.split())
        return [Document(text=word) for word in message.text.split()]

    async def summarise(document: Document) -> Summary:
        if document.text == "broken" or (document.text == "flaky" and "flaky" not in tried):
            tried.add(document.text)
            raise ValueError(f"cannot read {document.text}")
        return Summary(text=document.text.upper())

    async def merge(summaries: list[Summary], state: ThreadContext) -> Outline:
        await state.update("words", lambda words: [*words, "merged"])
        return Outline(text=" ".join(each.text for each in summaries))

    def brief(outline: Outline) -> str:
        return outline.text

    def written(stop: StopEvent) -> Draft:
        return Draft(text=stop.final_message)

    async def ask(draft: Draft) -> InputRequest[Approval]:
        return InputRequest[Approval](prompt=f"Publish {draft.text}?")

    async def publish(approval: Approval, state: ThreadContext) -> StopEvent:
        await state.set("published", True)
        return StopEvent(final_message="published")

    async def hand_over(approval: Approval) -> EscalationEvent:
        return EscalationEvent(reason="refused")

    async def log_error(error: ExceptionEvent) -> None:
        return None

    builder = GraphBuilder("report")
    builder.add_node(split).add_node(summarise, retry=Retry(2, wait=0), concurrency=4).add_node(merge)
    builder.add_node(essay(), input=brief, output=written)
    builder.add_node(ask).add_node(publish).add_node(hand_over).add_node(log_error, handles=["summarise"])
    builder.add_edge("ask.input", publish, when={"approved": True})
    builder.add_edge("ask.input", hand_over, otherwise=True)
    return builder.build()


def company():
    """A tree of 10 agents with 40 tools, of which one needs confirmation and two can reach `actions`."""

    def tool(name):
        def call(id: str) -> str:
            return id

        def with_context(id: str, tool_context: ToolContext) -> str:
            return id

        function = with_context if name in ("open_ticket", "page_engineer") else call
        function.__name__, function.__doc__ = name, f"Does {name}."
        return FunctionTool(function, require_confirmation=name == "refund")

    def agent(name, tools, *children):
        return Agent(name=name, instruction=name, tools=[*map(tool, tools.split())], children=list(children), model="m")

    return agent(
        "front_desk",
        "find_customer verify_identity search_faq log_contact",
        agent(
            "billing",
            "find_invoice list_payments update_card send_receipt",
            agent("refunds", "find_order check_policy refund issue_credit"),
            agent("dunning", "list_overdue send_reminder offer_plan suspend_account"),
        ),
        agent(
            "technical",
            "service_status search_logs open_ticket run_diagnostics",
            agent("network", "ping_host trace_route check_dns reset_port"),
            agent("on_call", "page_engineer list_incidents post_update roll_back"),
        ),
        agent(
            "sales",
            "list_plans quote book_demo apply_discount",
            agent("contracts", "draft_contract find_clause send_for_signature archive"),
            agent("partners", "find_partner register_deal share_lead list_margins"),
        ),
    )


class Token(StartEvent):
    to: str = ""


def machine(names, edges, name="machine", inner=None):
    """A graph with these guarded edges, from its first node to an exit at every node. `inner` has the sub-graphs."""

    async def state(token: Token) -> Token | StopEvent:
        return StopEvent()

    def leave(stop: StopEvent) -> Token | StopEvent:
        return stop

    builder = GraphBuilder(name, autowire=False)
    for each in names:
        if inner and each in inner:
            builder.add_node(inner[each], each, output=leave)
        else:
            builder.add_node(state, each)
    builder.add_edge(START, names[0])
    for source, target in edges:
        builder.add_edge(source, target, on=Token, when={"to": target})
    return builder.build()


def chain(length):
    async def forward(token: Token) -> Token:
        return token

    async def finish(token: Token) -> StopEvent:
        return StopEvent()

    names = [f"step_{index}" for index in range(length)]
    builder = GraphBuilder("chain", autowire=False)
    for before, name in zip([START, *names], names, strict=False):
        builder.add_node(finish if name == names[-1] else forward, name).add_edge(before, name)
    return builder.build()


AWKWARD = [
    *["two words", "Größe prüfen", 'say "hi"', "it's", "a[0]", "(x)", "{y}", "end", "<b>", "<b>bold</b>", "a & b"],
    *[
        "&amp;",
        "#quot;",
        "#35;",
        "a;b",
        "a|b",
        "back\\slash",
        "\\N",
        "tail\\",
        "`code`",
        "**bold**",
        "_under_",
        "1. one",
    ],
    *[
        "- item",
        "# head",
        "[a](b)",
        "fa:fa-user",
        "$$x$$",
        "%% note",
        "%%{init: {}}%%",
        "direction LR",
        "subgraph",
        "o",
    ],
    *["style a fill:#f00;", "click", "a-->b", "graph", "node", "日本語", "🙂", "</script>", "<!--", "]]>", "__proto__"],
    *["<img src=x onerror=console.error(1)>", "a b", "a_b", "a-b", "x@{y}", "---", "~~gone~~", "www.example.com"],
]


def awkward(seed):
    """A cyclic graph with a sub-graph. The seeds 0 to 5 between them use every awkward name."""
    random = Random(seed)

    def some(names, **more):
        edges = dict.fromkeys([*zip(names, [*names[1:], names[0]], strict=True)])
        edges.update(dict.fromkeys((random.choice(names), random.choice(names)) for _ in range(3)))
        return machine(names, edges, random.choice(AWKWARD), **more)

    names = AWKWARD[seed % 6 :: 6]
    return some(names, inner={random.choice(names): some(random.sample(AWKWARD, 3))})


def dense(length, *, exits=False, handler=False, message=False, restart=False):
    """A chain whose every node also leads to the end, a handler or the first node, or takes the start event."""
    events = [Token, *(type(f"Stage{index}", (ControlEvent,), {}) for index in range(1, length)), StopEvent]
    builder = GraphBuilder("dense")

    async def begin(message: UserMessageEvent) -> Token: ...

    async def apologise(failure: ExceptionEvent) -> StopEvent: ...

    for index in range(length):

        async def plain(event): ...

        async def reading(event, message: UserMessageEvent): ...

        sends = events[index + 1] | (StopEvent if exits else events[index + 1])
        node = reading if message else plain
        node.__annotations__ |= {"event": events[index], "return": sends | Token if restart else sends}
        builder.add_node(node, f"step_{index}")
    builder.add_node(begin)
    return (builder.add_node(apologise) if handler else builder).build()
