"""Finds the flow that a command line names, and loads the `.env` beside it."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import io
import os
import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from dotenv import load_dotenv
from dotenv.parser import parse_stream

from graphflow.cli.failures import CliError, describe
from graphflow.graph.compiler import compile, flow_name
from graphflow.graph.model import Flow, Graph
from graphflow.graph.problems import CompileError
from graphflow.graph.text import suggestion
from graphflow.resources.files import FileError, read_text

ROOT = "root_agent"
_NOT_UTF8 = re.compile(r"source code .*null bytes|\(unicode error\) 'utf-8'|invalid or missing encoding declaration")
_VARIABLE = re.compile(r"""[^"'$]+""")
_BARE_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
"""Docker's way to pass a variable on. Any other word on a line of its own is more likely a pasted key."""
_FORMS = "A target is an agent's folder, a .py file, file.py:name or module:name."


class Loaded(NamedTuple):
    flow: Flow
    options: Mapping[str, Any]
    """The module's `runner_options`: what a command line cannot give, such as resources or an embedder."""


def load_flow(target: str) -> Flow:
    return load_target(target).flow


def load_target(target: str) -> Loaded:
    """Raises `CliError` with the cause and the line, or the `CompileError` of a module that compiles its flow."""
    place, name = target, ""
    if ":" in target and not os.path.exists(target):
        place, _, name = target.rpartition(":")
    try:
        with redirect_stdout(sys.stderr):
            module = _import(place)
    except (CliError, CompileError, FileError):
        raise
    except (Exception, SystemExit) as error:
        is_misencoded = isinstance(error, SyntaxError | ValueError) and _NOT_UTF8.search(str(error))
        fix = "\nSave the Python file as UTF-8." if is_misencoded else ""
        raise CliError(f"{target} does not import: {describe(error)}{fix}") from error
    options = getattr(module, "runner_options", {})
    if not isinstance(options, Mapping):
        raise CliError(f"runner_options in {place} must be a dict of Runner's options, not {type(options).__name__}")
    return Loaded(_named(module, place, name) if name or hasattr(module, ROOT) else _outermost(module, place), options)


def load_env(*folders: Path) -> None:
    """The environment goes first, then each folder's `.env`, then the working directory's."""
    for path in dict.fromkeys(folder / ".env" for folder in (*folders, Path.cwd())):
        if path.is_file():
            text = read_text(path)
            for entry in parse_stream(io.StringIO(text)):
                name = _BARE_VARIABLE if entry.value is None else _VARIABLE
                if entry.error or (entry.key is not None and not name.fullmatch(entry.key)):
                    statement = entry.original.string
                    line = entry.original.line + statement.removesuffix(statement.lstrip()).count("\n")
                    raise CliError(f"{path}:{line}: expected NAME=value, with any quotes round the value, and closed")
            try:
                load_dotenv(stream=io.StringIO(text))
            except UnicodeEncodeError:
                raise CliError(f"{path} has letters that this system's locale lacks; set PYTHONUTF8=1") from None


def _import(place: str) -> ModuleType:
    path = Path(os.path.abspath(os.path.expanduser(place)))
    if path.is_dir() and (path / "agent.py").is_file():
        return _import_file(path / "agent.py", path)
    if path.is_dir() and (path / "__init__.py").is_file():
        load_env(path)
        return _package(path)
    if path.is_dir():
        inside = sorted(os.path.join(place, each.parent.name) for each in path.glob("*/agent.py"))
        raise CliError(f"{place} has no agent.py. {suggestion('', inside) if inside else _FORMS}")
    if path.is_file():
        if path.suffix != ".py":
            raise CliError(f"{place} is not a Python file. {_FORMS}")
        return _import_file(path, path.parent if (path.parent / "__init__.py").is_file() else None)
    if path.suffix != ".py" and all(part.isidentifier() for part in place.split(".")):
        load_env()
        _search_first(Path.cwd())
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):
                raise
    beside = [each.name for each in path.parent.glob("*") if each.suffix == ".py" or (each / "agent.py").is_file()]
    raise CliError(
        f"there is no file, folder or module {place!r}. {suggestion(path.name, beside) if beside else _FORMS}"
    )


def _import_file(file: Path, package: Path | None) -> ModuleType:
    load_env(file.parent)
    if package is None or not (package / "__init__.py").is_file():
        _search_first(file.parent)
    if package is None:
        return _execute(file.stem, file)
    parent = _package(package)
    return parent if file.stem == "__init__" else importlib.import_module(f"{parent.__name__}.{file.stem}")


def _package(folder: Path) -> ModuleType:
    """Imported as the package that it is, so that its relative imports work, also those that go up."""
    if (folder.parent / "__init__.py").is_file() and "." not in folder.name:
        return importlib.import_module(f"{_package(folder.parent).__name__}.{folder.name}")
    # Last, so that a neighbour called `json` or `email` hides nothing.
    sys.path += [each for each in dict.fromkeys([str(folder.parent), os.getcwd()]) if each not in sys.path]
    return _execute(folder.name, folder / "__init__.py")


def _execute(name: str, file: Path) -> ModuleType:
    """Under its own name if that is free, so that the code can import itself; never in another module's place."""
    if not name.isidentifier() or _is_taken(name, file):
        name = f"_graphflow_{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file) if file.is_file() else None
        if spec is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(file.parent)]
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            if spec.loader and file.is_file():
                spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_taken(name: str, file: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:
        return True
    return (
        spec is not None
        and spec.origin != str(file)
        and list(spec.submodule_search_locations or ()) != [str(file.parent)]
    )


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _is_flow(value: Any) -> bool:
    """A `Workflow` class is a flow, but the class `Agent` is not."""
    method = getattr(type(value), "to_graph", None)
    return method is not None or (isinstance(value, type) and hasattr(getattr(value, "to_graph", None), "__self__"))


def _named(module: ModuleType, place: str, name: str) -> Flow:
    name = name or ROOT
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            raise CliError(f"{place} has no {name!r}. {suggestion(name, _flows(module)) if _flows(module) else ''}")
        found = getattr(found, part)
    if not _is_flow(found):
        kind = f"the class {found.__name__}" if isinstance(found, type) else f"a {type(found).__name__}"
        raise CliError(f"{name} in {place} is {kind}, not an Agent, a Workflow class, a GraphBuilder or a Graph.")
    flow: Flow = found
    return flow


def _flows(module: ModuleType) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(module).items()
        if _is_flow(value) and not (isinstance(value, type) and value.__module__.startswith("graphflow."))
    }


def _outermost(module: ModuleType, place: str) -> Flow:
    """The module's one flow that is neither part nor base of another."""
    flows = _flows(module)
    graphs: dict[str, Graph] = {}
    for name, flow in flows.items():
        with suppress(CompileError):
            graphs[name] = compile(flow)
    inner = {each.name for graph in graphs.values() for each in graph.graphs()[1:] if each.name != graph.name}
    bases = {id(base) for flow in flows.values() if isinstance(flow, type) for base in flow.__mro__[1:]}
    outer = {
        id(graphs.get(name, flow)): name
        for name, flow in flows.items()
        if flow_name(flow) not in inner and id(flow) not in bases
    }
    if len(outer) == 1:
        return _named(module, place, *outer.values())
    if not outer:
        raise CliError(f"{place} defines no {ROOT}, and no other Agent, Workflow or graph.")
    names = list(outer.values())
    raise CliError(
        f"{place} has several flows ({', '.join(names)}). Say which, as in {place}:{names[-1]}, or set {ROOT}."
    )
