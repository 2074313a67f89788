"""A workflow that splits a topic into questions, has an agent answer each at once, and writes up the findings."""

from pydantic import Field

from graphflow import Agent, AgentConfig, ControlEvent, Llm, StopEvent, UserMessageEvent, Workflow, step


class ResearchConfig(AgentConfig):
    model: str = "gemini-3.5-flash"
    max_questions: int = Field(default=4, ge=1)


class Plan(ControlEvent):
    questions: list[str] = Field(min_length=1)


class Question(ControlEvent):
    text: str


class Finding(ControlEvent):
    question: str
    answer: str


planner = Agent(
    name="planner",
    model=lambda config: config.model,
    instruction="Split the user's topic into a few questions that can be answered separately.",
    output_schema=Plan,
)

researcher = Agent(
    name="researcher",
    model=lambda config: config.model,
    instruction="Answer the question in three sentences. Say so where you are unsure.",
)


def to_prompt(question: Question) -> str:
    return question.text


def to_finding(question: Question, reply: StopEvent) -> Finding:
    return Finding(question=question.text, answer=reply.final_message or "")


class Research(Workflow):
    config = ResearchConfig()

    plan = step.call(planner)

    @step
    async def split(self, plan: Plan, config: ResearchConfig) -> list[Question]:
        return [Question(text=text) for text in plan.questions[: config.max_questions]]

    research = step.call(researcher, input=to_prompt, output=to_finding)

    @step
    async def report(self, topic: UserMessageEvent, findings: list[Finding], llm: Llm) -> StopEvent:
        notes = "\n\n".join(f"{each.question}\n{each.answer}" for each in findings)
        text = await llm.complete(
            f"Topic: {topic.text}\n\n{notes}", system="Write a short report from these notes.", stream=True
        )
        return StopEvent(final_message=text)


root_agent = Research
