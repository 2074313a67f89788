"""Turns a JSON Schema into a Hypothesis strategy for everyday values, with the edge cases that the code mentions."""

from __future__ import annotations

import base64
import contextlib
import copy
import functools
import math
import re
import string
from collections.abc import Mapping
from datetime import UTC, datetime
from operator import ge, gt, le, lt
from typing import Any

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException
from hypothesis.strategies import SearchStrategy
from pydantic_core import to_jsonable_python

from graphflow.testing.choices import QUIET
from graphflow.testing.errors import CannotGenerate, CheckError
from graphflow.testing.mentions import Mentions, is_place
from graphflow.testing.virtual_time import outside_loop

Schema = Mapping[str, Any]
Overrides = Mapping[Any, SearchStrategy[Any]]
"""By a class, or by `Class.field` or `tool.parameter`."""

UNKNOWN_TYPE = "x-unknown-type"
WORDS = ("a", "b", "hello", "Two words.", "7", "Grüße, 世界")
_LETTERS = st.sampled_from("abz AZ019-_,!?'\"{}\né世")
_MAX_NESTING = 2
_KINDS = {"string": (str,), "integer": (int,), "number": (int, float)}
_PLAIN = {"type", "title", "description", "default"}
_BOUNDS = {"minimum": ge, "maximum": le, "exclusiveMinimum": gt, "exclusiveMaximum": lt}
_MAX_MATCH = 40
_LITERALS = re.compile(r"\\(\W)|([^\\.^$*+?{}\[\]|()])")
_MOMENTS = st.one_of(
    st.datetimes(datetime(2020, 1, 1), datetime(2032, 1, 1)).map(lambda at: at.replace(microsecond=0)),
    st.sampled_from([datetime(2028, 2, 29), datetime(2027, 1, 31, 12), datetime(2026, 12, 31, 23, 59, 59)]),
)
_BYTES = st.binary(max_size=6).map(lambda raw: base64.urlsafe_b64encode(raw).decode())
_FORMATS: dict[str, SearchStrategy[Any]] = {
    "date-time": _MOMENTS.map(lambda at: at.replace(tzinfo=UTC).isoformat()),
    "date": _MOMENTS.map(lambda at: at.date().isoformat()),
    "time": _MOMENTS.map(lambda at: at.time().isoformat()),
    "duration": st.sampled_from(["PT1S", "PT0S", "PT90S", "PT1H", "P2D"]),
    "uuid": st.integers(0, 9).map(lambda digit: f"00000000-0000-4000-8000-00000000000{digit}"),
    "email": st.sampled_from(["ada@example.com", "bo@example.org"]),
    "uri": st.sampled_from(["https://example.com/", "https://example.org/a?b=1"]),
    "ipv4": st.just("192.0.2.1"),
    "ipv6": st.just("2001:db8::1"),
    "ipvanyaddress": st.just("192.0.2.1"),
    "base64": _BYTES,
    "base64url": _BYTES,
}
_FORMATS["uuid4"] = _FORMATS["uuid"]


class Values:
    """Makes strategies for schemas. Numbers and lists stay small, since real code loops over them."""

    _is_harmless = False

    def __init__(self, mentions: Mentions | None = None, overrides: Overrides | None = None) -> None:
        self.mentions = mentions or Mentions()
        self.overrides: dict[str, SearchStrategy[Any]] = {
            str(getattr(key, "__name__", key)): each for key, each in (overrides or {}).items()
        }
        self.unused = dict.fromkeys(self.overrides)
        for name, each in self.overrides.items():
            if not isinstance(each, SearchStrategy):
                raise CheckError(f"strategies[{name!r}] is {each!r}, not a Hypothesis strategy; st.just(...) makes one")
        self._texts = list(self.mentions.texts)
        self._numbers = sorted({near for each in self.mentions.numbers for near in (each - 1, each, each + 1)}, key=abs)
        self._matches = [each for pattern in self.mentions.patterns for each in _matches(pattern)]
        self._scalars = st.one_of(self.text({}), self._number({}, True), st.booleans(), st.none())

    def harmless(self) -> Values:
        """For values that go to no real code, and so may be paths."""
        other = copy.copy(self)
        other._is_harmless = True
        return other

    def override(self, name: str) -> SearchStrategy[Any] | None:
        self.unused.pop(name, None)
        return self.overrides.get(name)

    def of(self, schema: Schema, name: str) -> SearchStrategy[Any]:
        """`name` says where the value goes, for overrides and errors. Raises `CannotGenerate`."""
        return self._of(schema, name, schema, ())

    def fields(self, schema: Schema, name: str) -> dict[str, SearchStrategy[Any]]:
        """A strategy for each property of an object that can have one."""
        own = _resolved(schema["$ref"], schema) if "$ref" in schema else schema
        return self._properties(own, name, schema, ())

    def _of(self, schema: Schema | bool, name: str, root: Schema, inside: tuple[str, ...]) -> SearchStrategy[Any]:
        if (own := self.override(name)) is not None:
            return own
        if isinstance(schema, bool):
            return self._anything() if schema else st.nothing()
        if reference := schema.get("$ref"):
            if inside.count(reference) >= _MAX_NESTING:
                return st.nothing()
            target = _resolved(reference, root)
            owner = target.get("title", name)
            name = owner if "properties" in target or owner in self.overrides else name
            return self._of(target, name, root, (*inside, reference))
        if unknown := schema.get(UNKNOWN_TYPE):
            if (own := self.override(unknown)) is not None:
                return own
            raise CannotGenerate(name, f"nothing says how to make a {unknown}")
        if "const" in schema:
            return st.just(schema["const"])
        if "enum" in schema:
            return st.sampled_from(schema["enum"])
        made = self._shaped(schema, name, root, inside)
        examples = schema.get("examples")
        return st.one_of(st.sampled_from(examples), made) if examples and isinstance(examples, list) else made

    def _shaped(self, schema: Schema, name: str, root: Schema, inside: tuple[str, ...]) -> SearchStrategy[Any]:
        kind = schema.get("type", "object" if "properties" in schema else None)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            if {option.get("type") for option in options} == {"number", "string"} and "pattern" in options[-1]:
                options = options[:1]  # a Decimal, whose bounds only the number has
            ordered = sorted(options, key=lambda option: option.get("type") != "null")
            return st.one_of([self._of(option, name, root, inside) for option in ordered])
        if parts := schema.get("allOf"):
            merged = {key: value for part in parts for key, value in part.items()}
            return self._of(merged, name, root, inside)
        if isinstance(kind, list):
            return st.one_of([self._of({**schema, "type": each}, name, root, inside) for each in kind])
        match str(kind).lower():
            case "null":
                return st.none()
            case "boolean":
                return st.booleans()
            case "integer" | "number" as numeric:
                return self._number(schema, numeric == "integer")
            case "string":
                return self._string(schema, name)
            case "array":
                return self._array(schema, name, root, inside)
            case "object":
                return self._object(schema, name, root, inside)
        return self._anything()

    def _anything(self) -> SearchStrategy[Any]:
        containers = st.lists(self._scalars, max_size=2) | st.dictionaries(self.text({}), self._scalars, max_size=2)
        return st.one_of(self._scalars, containers)

    def _number(self, schema: Schema, whole: bool) -> SearchStrategy[Any]:
        low = max(schema.get("minimum", -math.inf), math.nextafter(schema.get("exclusiveMinimum", -math.inf), math.inf))
        high = min(schema.get("maximum", math.inf), math.nextafter(schema.get("exclusiveMaximum", math.inf), -math.inf))
        step = schema.get("multipleOf", 1)
        bounds = [schema[key] for key in ("minimum", "maximum") if key in schema]
        first = math.ceil(low / step) if low > -1e300 else -(2**53)
        last = math.floor(high / step) if high < 1e300 else 2**53
        options: list[SearchStrategy[Any]] = []
        if first <= last:
            near = min(max(0, first), last)
            for below, above in ((0, 3), (-2, 12), (-20, 120)):
                steps = st.integers(max(first, near + below - above * (near == last)), min(last, near + above))
                options.append(steps if step == 1 else steps.map(lambda count: round(count * step, 10)))
        special = [*self._numbers, *bounds]
        if not whole and "multipleOf" not in schema:
            middle = (low + high) / 2 if low > -1e300 and high < 1e300 else 0.5
            special += [middle, 0.1, 0.99, 19.99, -0.5]
            special += [round(each + by, 6) for each in self.mentions.numbers for by in (-0.01, 0.01)]
        elif whole:
            special = [int(each) for each in special if each == int(each)]
        fitting = [each for each in special if low <= each <= high and ("multipleOf" not in schema or not each % step)]
        if fitting:
            # Twice, as a threshold is likelier to matter than any one range.
            options += [st.sampled_from(sorted(set(fitting), key=abs)) for _ in range(2)]
        if exact := [each for each in fitting if each and each in self.mentions.numbers]:
            options.append(st.sampled_from(sorted(set(exact), key=abs)))
        return st.one_of(options)

    def _string(self, schema: Schema, name: str) -> SearchStrategy[Any]:
        form = schema.get("format", "")
        if form in _FORMATS:
            return _FORMATS[form]
        if form.endswith("path") and not self._is_harmless:
            raise CannotGenerate(name, "it is a path, and real code would be let loose on whatever it names")
        if pattern := schema.get("pattern"):
            low, high = schema.get("minLength", 0), schema.get("maxLength", math.inf)
            matching = st.from_regex(pattern, fullmatch=True, alphabet=st.characters(codec="utf-8"))
            return matching.filter(lambda text: low <= len(text) <= high)
        return self.text(schema)

    def text(self, schema: Schema) -> SearchStrategy[str]:
        low, high = schema.get("minLength", 0), schema.get("maxLength", math.inf)

        def fitted(text: str) -> str:
            return text.ljust(low, "a")[: None if high == math.inf else high]

        options = [st.sampled_from([*WORDS[:2], "", *WORDS[2:], " "]), st.text(_LETTERS, max_size=12)]
        if self._texts:
            options.insert(1, st.sampled_from(self._texts))
        options += [st.sampled_from(each) for each in (list(self.mentions.compared), self._matches) if each]
        pieces = st.sampled_from([*self._texts, *WORDS, *(str(each) for each in self.mentions.numbers)])
        options.append(st.lists(pieces, min_size=2, max_size=3).map(" ".join))
        if lengths := [int(each) for each in self._numbers if 12 < each <= 2001]:
            options.append(st.sampled_from(lengths).map(lambda length: ("word " * length)[:length]))
        any_text = st.one_of(options)
        return any_text if not low and high == math.inf else any_text.map(fitted)

    def _array(self, schema: Schema, name: str, root: Schema, inside: tuple[str, ...]) -> SearchStrategy[Any]:
        if "prefixItems" in schema:
            return st.tuples(*(self._of(each, name, root, inside) for each in schema["prefixItems"])).map(list)
        low, high = schema.get("minItems", 0), schema.get("maxItems", math.inf)
        items = self._of(schema.get("items", True), name, root, inside)
        if items.is_empty:
            return st.nothing() if low else st.builds(list)
        unique = repr if schema.get("uniqueItems") else None
        sizes = [(low, min(high, low + 3)), (min(high, low + 2), min(high, low + 4))]
        if longer := [int(each) for each in self._numbers if low + 4 < each <= min(high, 13)]:
            sizes.append((longer[0], longer[-1]))
        return st.one_of([st.lists(items, min_size=least, max_size=most, unique_by=unique) for least, most in sizes])

    def _object(self, schema: Schema, name: str, root: Schema, inside: tuple[str, ...]) -> SearchStrategy[Any]:
        if "properties" in schema:
            return object_of(self._properties(schema, name, root, inside), schema.get("required", ()))
        patterns = schema.get("patternProperties") or {}
        pattern, inner = next(iter(patterns.items()), (None, schema.get("additionalProperties", True)))
        names = {"type": "string", "pattern": pattern, **schema.get("propertyNames", {})}
        keys, items = self._of(names, f"{name} (a key)", root, inside), self._of(inner, name, root, inside)
        if items.is_empty:
            return st.builds(dict)
        low = schema.get("minProperties", 0)
        high = min(schema.get("maxProperties", low + 3), low + 3)
        made = st.dictionaries(keys, items, min_size=low, max_size=high)
        if (
            self.mentions.keys
            and not pattern
            and not schema.keys() & {"propertyNames", "minProperties", "maxProperties"}
        ):
            looked_up = st.sampled_from(list(self.mentions.keys))
            return _either(made, st.lists(st.tuples(looked_up, items), min_size=1, max_size=6).map(dict))
        return made

    def _properties(
        self, schema: Schema, name: str, root: Schema, inside: tuple[str, ...]
    ) -> dict[str, SearchStrategy[Any]]:
        made = {}
        for key, inner in schema.get("properties", {}).items():
            try:
                made[key] = self._of(inner, f"{name}.{key}", root, inside)
            except CannotGenerate:
                if key in schema.get("required", ()):
                    raise
                continue
            asked = [near for each in self.mentions.fields.get(key, ()) for near in _near(to_jsonable_python(each))]
            if f"{name}.{key}" not in self.overrides and (
                asked := [each for each in asked if _fits(each, inner, root)]
            ):
                made[key] = _either(made[key], st.sampled_from(asked))
        return made


def object_of(fields: Mapping[str, SearchStrategy[Any]], required: Any) -> SearchStrategy[dict[str, Any]]:
    optional = {key: each for key, each in fields.items() if key not in required and not each.is_empty}
    needed = {key: fields[key] for key in fields if key in required}
    some = st.fixed_dictionaries(needed, optional=optional)
    return some | st.fixed_dictionaries(needed | optional) if optional else some


def _either(usual: SearchStrategy[Any], special: SearchStrategy[Any]) -> SearchStrategy[Any]:
    """Each about half of the time; `one_of` would give every branch of `usual` a share of its own."""
    return st.booleans().flatmap(lambda is_special: special if is_special else usual)


@functools.lru_cache(maxsize=256)
def _matches(pattern: re.Pattern[str]) -> list[str]:
    """A few texts that the pattern finds. They are drawn once, as that is slow."""
    found: set[str] = set()
    # Steps run for real, so a wildcard is never filled with what a shell or a path would act on.
    own = "".join(escaped or plain for escaped, plain in _LITERALS.findall(pattern.pattern))
    alphabet = "".join(sorted(set(f"{string.ascii_letters}{string.digits} -_{own}")))

    @settings(QUIET, max_examples=12)
    @given(st.from_regex(pattern, fullmatch=True, alphabet=alphabet))
    def collect(text: str) -> None:
        found.add(text)

    def work() -> None:
        with contextlib.suppress(HypothesisException):  # it needs other letters, or nothing matches
            collect()

    outside_loop(work, in_thread=True)  # this may be inside another draw, and Hypothesis keeps its state by thread
    usable = (each for each in found if len(each) <= _MAX_MATCH and not is_place(each) and ".." not in each)
    return sorted(usable, key=lambda each: (len(each), each))


def _near(value: Any) -> list[Any]:
    return [value, value - 1, value + 1] if type(value) in (int, float) else [value]


def _fits(value: Any, schema: Any, root: Schema) -> bool:
    """False where it is not sure."""
    if not isinstance(schema, Mapping):
        return False
    if "$ref" in schema:
        return value in _resolved(schema["$ref"], root).get("enum", ())
    if "anyOf" in schema or "enum" in schema:
        return value in schema.get("enum", ()) or any(_fits(value, each, root) for each in schema.get("anyOf", ()))
    if type(value) not in _KINDS.get(str(schema.get("type")), ()) or not schema.keys() <= _PLAIN | _BOUNDS.keys():
        return False
    return all(holds(value, schema[key]) for key, holds in _BOUNDS.items() if key in schema)


def _resolved(reference: str, root: Schema) -> Schema:
    target: Any = root
    for part in reference.split("/")[1:]:
        target = target[part.replace("~1", "/").replace("~0", "~")]
    return target if isinstance(target, Mapping) else {}
