"""Makes pydantic models from values that are known to be right, at a fraction of what their validators cost."""

from __future__ import annotations

from typing import Any, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)


class _Open(BaseModel, defer_build=True):
    """It has a model's layout, but its slots can be set the plain way."""

    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__


_new = object.__new__


def assembled(cls: type[Model], values: dict[str, Any], given: set[str]) -> Model:
    """`model_construct`, for a class with no private attributes. `values` has every field, in order, and is kept.

    So is `given`, which becomes `model_fields_set`. Frozen models may share one.
    """
    model: Any = _new(_Open)
    model.__dict__ = values
    model.__pydantic_fields_set__ = given
    model.__pydantic_extra__ = model.__pydantic_private__ = None
    model.__class__ = cls
    return model  # type: ignore[no-any-return]


def changed(model: Model, **values: Any) -> Model:
    """`model_copy(update=...)`, for a model with no extra fields or private attributes."""
    return assembled(type(model), model.__dict__ | values, model.__pydantic_fields_set__.union(values))
