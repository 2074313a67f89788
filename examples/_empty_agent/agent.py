from graphflow import Agent

root_agent = Agent(
    name="root_agent",
    model="gemini-3.5-flash",
    instruction="Be polite, and answer the user's questions.",
)
