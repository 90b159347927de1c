"""Reading a user's manifests and scenarios as YAML.

Values are built straight from libyaml's events. PyYAML's own loader takes several times the time and memory
on a dump of nodes, keeps the last of two equal keys, and reads the label `1.10` as the number 1.1.
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml
from yaml import events

from kubeplace.helpers.util.validation import Place, dotted

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_DEPTH = 100
_MAX_ALIASED_MIB = 32
# About what a value takes up in JSON beside its text.
_BYTES_A_VALUE = 4
_DEPTH_WITH_LINES = 3
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("true yes on", True), ("false no off", False), ("null ~ ", None))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
# JSON's way to escape a character such as an emoji, which libyaml refuses.
_ESCAPED_PAIR = re.compile(rb"\\(?:\\|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_OCTAL = re.compile(r"0o?[0-7]{1,30}")
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# Where Kubernetes or a scenario wants text, an unquoted `true`, `no` or `1.10` is that text.
_TEXT_WITHIN = frozenset(
    {"annotations", "labels", "matchLabels", "nodeSelector", "selector", "values", "taints"}
    | {"env", "nodeInfo", "oneOf", "preempts", "ruledOut"}
)
# Only as lists: a scheduler plugin's `args` is a mapping, with real numbers in it.
_TEXT_LISTS = frozenset({"args", "command", "names"})
_TEXT_KEYS = frozenset({"description", "image", "key", "name", "namespace", "node", "nodeName", "pod"})
_TEXT_PAIRS = frozenset({("tolerations", "value"), ("conditions", "status")})


@dataclass(frozen=True)
class Document:
    value: Any
    lines: dict[Place, int]

    def line(self, *place: str | int) -> int:
        """The line of the value, or of the nearest one around it whose line was kept."""
        return self.lines.get(place) or self.line(*place[:-1])

    def locate(self, file: str, place: Place) -> str:
        """For messages. JSON is read with no lines, so it has the way to the value instead."""
        where = f"line {self.line(*place)}" if self.lines else dotted(place)
        return f"{file}, {where}" if where else file


def parse(content: bytes) -> list[Document]:
    """The documents that are not empty. Raises YAMLError."""
    # Given bytes, libyaml deals with byte-order marks and UTF-16.
    return _Builder(_ESCAPED_PAIR.sub(_as_one_escape, content)).documents()


class _Builder:
    def __init__(self, content: bytes) -> None:
        self._next: Callable[[], Any] = _Parser(content).get_event
        self._lines: dict[Place, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._bytes = self._aliased = 0
        # Most words of a dump recur, so each is resolved, and held, once.
        self._plain: dict[str, Any] = dict(_WORDS)
        self._keys: dict[str, str] = {}

    def documents(self) -> list[Document]:
        found = []
        while (event := self._next()) is not None:
            if isinstance(event, events.DocumentStartEvent):
                root = self._next()
                self._lines, self._anchors = {("",): _line(root)}, {}
                if (value := self._value(root, (), "", "")) is not None:
                    # The root is the step "" from nowhere, which is no part of a place.
                    found.append(Document(value, {place[1:]: line for place, line in self._lines.items()}))
        return found

    def _value(self, event: Any, parent: Place, within: str, step: str | int) -> Any:
        """`step` leads here from `parent`, whose own last key is `within`."""
        kind: type = type(event)
        before = self._bytes
        self._bytes += _BYTES_A_VALUE
        if kind is events.ScalarEvent:
            self._bytes += len(event.value)
            value = self._typed(event.value, within, step) if event.implicit[0] else event.value
        elif kind is events.AliasEvent:
            return self._alias(event)
        elif len(parent) > _MAX_DEPTH:
            raise _mistake(event, f"values are nested more than {_MAX_DEPTH} deep")
        else:
            build = self._mapping if kind is events.MappingStartEvent else self._list
            value = build((*parent, step), step if isinstance(step, str) else within)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._bytes - before)
        return value

    def _typed(self, text: str, within: str, step: str | int) -> Any:
        try:
            value = self._plain[text]
        except KeyError:
            value = self._plain[text] = _number_or_text(text)
        if value is None or type(value) is str:
            return value
        is_text = within in _TEXT_WITHIN or step in _TEXT_KEYS or (within, step) in _TEXT_PAIRS
        return text if is_text or (within in _TEXT_LISTS and isinstance(step, int)) else value

    def _list(self, place: Place, within: str) -> list[Any]:
        items: list[Any] = []
        while type(event := self._next()) is not events.SequenceEndEvent:
            if len(place) <= _DEPTH_WITH_LINES:
                self._lines[(*place, len(items))] = _line(event)
            items.append(self._value(event, place, within, len(items)))
        return items

    def _mapping(self, place: Place, within: str) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        keeps_lines = len(place) <= _DEPTH_WITH_LINES
        while type(event := self._next()) is not events.MappingEndEvent:
            if type(event) is not events.ScalarEvent:
                raise _mistake(event, "a key must be text; if this is a template, render it first")
            key = self._keys.setdefault(event.value, event.value)
            self._bytes += len(key)
            if keeps_lines:
                self._lines[(*place, key)] = _line(event)
            if key == "<<" and event.implicit[0]:
                merging = self._value(self._next(), place, within, within)
                for mapping in merging if isinstance(merging, list) else [merging]:
                    if not isinstance(mapping, dict):
                        raise _mistake(event, "<< takes a mapping, or a list of them")
                    inherited = mapping | inherited
                continue
            value = self._value(self._next(), place, within, key)
            if own.setdefault(key, value) is not value and own[key] != value:
                raise _mistake(event, f"the key {key!r} is given twice; is a `---` or a `-` missing?")
        return inherited | own if inherited else own

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _mistake(event, f"no anchor named {event.anchor!r} is complete before this alias")
        value, size = self._anchors[event.anchor]
        self._bytes += size
        self._aliased += size
        if self._aliased > _MAX_ALIASED_MIB << 20:
            raise _mistake(event, f"aliases repeat more than {_MAX_ALIASED_MIB} MiB")
        return value


def _as_one_escape(match: re.Match[bytes]) -> bytes:
    return match[0] if len(match[0]) == 2 else b"\\U%08x" % ord(json.loads(b'"%s"' % match[0]))


def _number_or_text(text: str) -> float | str:
    if _OCTAL.fullmatch(text):
        return int(text, 8)
    if _INTEGER.fullmatch(text):
        return int(text)
    return decimal_number(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


def decimal_number(text: str) -> float:
    """kubectl sends `3.0` as 3, and the API server takes only that for an integer."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _mistake(event: Any, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
