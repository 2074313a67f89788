"""A writer revises a draft until a critic is content, and an editor then gives it a title."""

from graphflow import Agent, exit_loop

writer = Agent(
    name="writer",
    instruction="Write one paragraph on the user's topic. Reply with the paragraph only.\n"
    "Your last draft, if any: {draft?}\nWhat to improve in it: {critique?}",
    include_contents="none",
    output_key="draft",
)

critic = Agent(
    name="critic",
    instruction="Review this draft:\n{draft}\n"
    "If it is clear, correct and concrete, call exit_loop. Otherwise name the two most useful changes.",
    include_contents="none",
    output_key="critique",
    tools=[exit_loop],
)

editor = Agent(
    name="editor",
    instruction="Give this text a title, and reply with the title and the text:\n{draft}",
    include_contents="none",
)

root_agent = Agent(
    name="writer_critic",
    model="gemini-3.5-flash",
    flow="sequential",
    children=[Agent(name="revise", flow="loop", max_iterations=3, children=[writer, critic]), editor],
)
