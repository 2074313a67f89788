"""`Workflow`: compiles a class's steps with `GraphBuilder`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any, ClassVar, NoReturn, Self

from graphflow.graph import hints
from graphflow.graph.builder import GraphBuilder
from graphflow.graph.model import Graph
from graphflow.graph.options import FrontEndOptions, listed
from graphflow.graph.problems import CompileError, Problem, Source
from graphflow.graph.signature import Method
from graphflow.resources.config import AgentConfig
from graphflow.workflows.step import Call, options_of


class Workflow:
    """Subclass it, mark methods with `@step`, and pass the class to `graphflow.run` or `Runner`.

    Every execution gets a new instance, so nothing kept on `self` survives: pass data in events.
    """

    config: ClassVar[Any] = None
    """The default `AgentConfig`; `Runner(config=...)` overrides it. In a step, `self.config` is the run's."""

    _source: ClassVar[Source] = Source("", 0)
    _builder: ClassVar[GraphBuilder | None] = None
    _built_with: ClassVar[Any] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._source = hints.caller()
        cls._builder = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments")
        if args or kwargs:
            vars(instance)["to_graph"] = partial(_refuse_arguments, cls)
        return instance

    @classmethod
    def to_graph(cls) -> Graph:
        if cls._builder is None or cls._built_with is not cls.config:
            cls._builder, cls._built_with = _builder_for(cls), cls.config
        try:
            return cls._builder.build()
        except CompileError as error:
            raise CompileError(error.flow, [_with_step_hint(cls, each) for each in error.problems]) from None

    @classmethod
    def _repr_mimebundle_(cls, **_: object) -> dict[str, str]:
        """Shows its diagram in a notebook."""
        return cls.to_graph()._repr_mimebundle_()


def _refuse_arguments(cls: type[Workflow]) -> NoReturn:
    message = f"{cls.__name__} was given arguments, which would be lost: each step gets a new instance."
    fix = "Pass the class, and give its settings in Runner(config=...) or resources=."
    raise CompileError(cls.__name__, [Problem(cls.__name__, cls._source, message, fix)])


def _builder_for(cls: type[Workflow]) -> GraphBuilder:
    config = cls.config if isinstance(cls.config, AgentConfig) else None
    folders = [
        Path(base._source.file).parent for base in cls.__mro__ if issubclass(base, Workflow) and base is not Workflow
    ]
    meta = {"workflow": cls, "folders": tuple(dict.fromkeys(folders))}
    builder = GraphBuilder(cls.__name__, config=config, source=cls._source, meta=meta)
    for message, fix in _class_faults(cls):
        builder.add_problem(Problem(cls.__name__, cls._source, f"{cls.__name__} {message}", fix))
    names = {id(member): name for base in cls.__mro__ for name, member in vars(base).items() if options_of(member)}
    for name, member, marked in _steps(cls):
        options = marked.copy()
        if handled := options.get("handles"):
            options["handles"] = [names.get(id(each), each) for each in listed(handled)]
        if isinstance(member, Call):
            for role in ("input", "output"):
                if role in options:
                    options[role] = _adapter(cls, options.get(role))
            builder.add_node(member.flow, name, **options)
        elif isinstance(member, staticmethod | classmethod):
            builder.add_node(getattr(cls, name), name, **options)
        else:
            builder.add_node(_method(cls, member), name, **options)
    return builder


def _steps(cls: type) -> Iterator[tuple[str, Any, FrontEndOptions]]:
    """In the order of declaration, a base's first. An override without `@step` keeps the options that it inherits."""
    marked: dict[str, FrontEndOptions] = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            if (options := options_of(member)) is not None:
                marked[name] = options
            elif name in marked and not callable(member):
                del marked[name]
            elif name in marked:
                marked[name] = {**marked[name], "scopes": [*hints.local_scopes(member), *marked[name]["scopes"]]}
    for name, options in marked.items():
        yield name, inspect.getattr_static(cls, name), options


def _with_step_hint(cls: type, problem: Problem) -> Problem:
    """If nothing receives an event, the method that takes it may only lack its mark."""
    if sent := re.search(r"sends (\w+), which nothing receives", problem.message):
        steps = {name for name, _, _ in _steps(cls)}
        for name, method in inspect.getmembers_static(cls, inspect.isfunction):
            taken = " ".join(str(hint) for key, hint in method.__annotations__.items() if key != "return")
            if name not in steps and re.search(rf"\b{sent[1]}\b", taken):
                return problem._replace(fix=f"{name} takes it, but is not a step: put @step above it.")
    return problem


def _method(cls: type[Workflow], function: Any) -> Method:
    return Method(function, cls, type(cls.config) if isinstance(cls.config, AgentConfig) else None)


def _adapter(cls: type[Workflow], function: Any) -> Any:
    """An adapter may be written in the class body, as a method or a static method."""
    if isinstance(function, staticmethod):
        return function.__func__
    if isinstance(function, classmethod):
        return MethodType(function.__func__, cls)
    if inspect.isfunction(function) and function.__code__.co_varnames[:1] == ("self",):
        return _method(cls, function)
    return function


def _class_faults(cls: type[Workflow]) -> Iterator[tuple[str, str]]:
    if cls.config is not None and not isinstance(cls.config, AgentConfig):
        yield f"has config = {cls.config!r}, which is not an AgentConfig instance.", "Write config = MyConfig()."
    try:
        inspect.signature(cls.__init__).bind(None)
    except TypeError:
        yield "has an __init__ that needs arguments, but each step gets a new instance.", "Inject them into the steps."
