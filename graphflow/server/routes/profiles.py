"""Config profiles. Anybody may pick one by name; only those who may edit them see what is in them."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Response

from graphflow.resources.profiles import Profiles
from graphflow.server import shapes
from graphflow.server.bodies import JsonRoute
from graphflow.server.encoding import Json
from graphflow.server.forms import Forms
from graphflow.server.refusals import Refusal
from graphflow.server.visit import Name, Visiting

router = APIRouter(tags=["profiles"], route_class=JsonRoute)


async def _editable(visit: Visiting) -> Profiles:
    if visit.user and not visit.user.may_edit_profiles:
        raise Refusal(403, "you may not see or edit config profiles")
    return visit.runner.profiles


Editable = Annotated[Profiles, Depends(_editable)]


@router.get("/config", response_model=shapes.Config)
async def get_config(visit: Visiting, profiles: Editable, profile: shapes.Id | None = None) -> Response:
    """The JSON Schema of the flow's config, and its values with a profile or without. Secrets are in neither."""
    schema = Forms(visit.runner, visit.locale).localised(profiles.schema())
    return Json({"schema": schema, "values": await profiles.values(profile)})


@router.get("/profiles")
async def list_profiles(visit: Visiting) -> list[str]:
    """The names that a run can be started with."""
    return list(await visit.runner.profiles.list())


@router.get("/profiles/{name:path}", response_model=shapes.Profile)
async def get_profile(name: Name, profiles: Editable) -> Response:
    """The values that a profile sets."""
    return Json({"name": name, "values": await profiles.get(name)})


@router.put("/profiles/{name:path}", response_model=shapes.Profile)
async def save_profile(name: Name, values: Annotated[shapes.Fields, Body()], profiles: Editable) -> Response:
    """Create or replace a profile. The body holds the config's fields that it sets, which the config validates."""
    return Json({"name": name, "values": await profiles.save(name, values)})


@router.delete("/profiles/{name:path}", status_code=204)
async def delete_profile(name: Name, profiles: Editable) -> None:
    """Runs that began with it keep their values."""
    await profiles.delete(name)
