"""What is served, and to whom."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from graphflow import visualize
from graphflow.runtime.inputs import takes_text
from graphflow.runtime.runner import Runner
from graphflow.server import shapes
from graphflow.server.encoding import Json
from graphflow.server.forms import Forms, input_schema
from graphflow.server.gate import USER
from graphflow.server.views import View
from graphflow.server.visit import LabelLocale, Visiting, service_of

router = APIRouter(tags=["flows"])


@router.get("/me")
async def get_me(request: Request) -> shapes.Me:
    """Who the server takes the caller to be."""
    user = request.scope[USER]
    if user is None:
        return shapes.Me(user=None, may_answer=True, may_edit_profiles=True)
    return shapes.Me(user=user.id, may_answer=user.may_answer, may_edit_profiles=user.may_edit_profiles)


@router.get("/flows", response_model=list[shapes.Flow])
async def list_flows(request: Request, locale: LabelLocale) -> Response:
    """The flows that are served, each with the JSON Schemas of its start events."""
    return Json([_described(runner, locale) for runner in service_of(request).runners.values()])


@router.get("/graph", response_model=shapes.Fields, responses={200: {"content": {"text/plain": {}}}})
async def get_graph(
    visit: Visiting,
    format: Literal["json", "mermaid", "dot"] = "json",
    depth: Annotated[int | None, Query(ge=0, description="How far sub-graphs are opened.")] = None,
    direction: Literal["down", "right"] | None = None,
) -> Response:
    """The flow's nodes and edges, as the viewer takes them, or as the source of a diagram."""
    options = visualize.DrawOptions(depth=depth, direction=direction, locale=visit.locale)
    if format == "json":
        return Json(visualize.viewer_data(visit.runner.graph, **options))
    write = visualize.to_mermaid if format == "mermaid" else visualize.to_dot
    return PlainTextResponse(write(visit.runner.graph, **options))


def _described(runner: Runner, locale: str | None) -> View:
    schema = input_schema(runner.graph)
    return {
        "name": runner.app,
        "takes_text": schema is None and takes_text(runner.graph),
        "inputs": Forms(runner, locale).of([schema] if schema else runner.graph.start_events),
        "has_config": bool(runner.configs.slots),
    }
