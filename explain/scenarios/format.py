"""The scenario file format. Users keep these files, so whatever version 1 accepts must stay accepted."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from kubeplace.explain.inputs.documents import Document, parse
from kubeplace.explain.inputs.manifests import (
    MAX_FILE_BYTES,
    Entry,
    entries_at,
    path_from,
    read_documents,
    read_manifests,
)
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.text import printable
from kubeplace.helpers.util.validation import dotted

Text = Annotated[str, Field(min_length=1)]
Source = Text | dict[str, Any]
_SOURCES = "Each item is a manifest, or the path of a file of them, relative to this file."
# Two patterns, since only one that starts with plain text gets through a large dump quickly.
_KIND = re.compile(r"""kind["']?\s*:\s*["']?kubeplace""")
_BEFORE_A_KEY = re.compile(r"""(?:^|[\n{,-])[ \t]*["']?\Z""")
_EXPECT = re.compile(r"""expect["']?\s*:""")
_TOP_LEVEL_KEY = re.compile(r"(?m)^(\w+):")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)


class Expectation(_Strict):
    """What must hold for a pod, or for every pod of a workload."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 2})

    pod: Text = Field(description="The [NAMESPACE/]NAME of a pod or a workload.")
    node: Text = Field("", description="It lands here, and no other node ties.")
    one_of: list[Text] = Field([], min_length=1, description="Every node that it could land on is listed.")
    pending: bool = Field(False, description="Whether it fits nowhere.")
    scores: dict[str, Annotated[dict[str, int], Field(min_length=1)]] = Field(
        {}, min_length=1, description="Node, then plugin, then the weighted score that `explain` shows."
    )
    ruled_out: dict[str, Text] = Field({}, min_length=1, description="Node, then part of a reason.")
    preempts: list[Text] = Field([], description="The [NAMESPACE/]NAME of every pod that it evicts.")
    stuck: bool = Field(False, description="Whether its rollout stops with old pods left.")
    blocked: bool = Field(False, description="Whether a disruption budget keeps it on a drained node.")
    fits_more: int = Field(0, ge=1, description="At least this many more replicas fit.")

    @model_validator(mode="after")
    def _claims_one_outcome(self) -> Self:
        if self.model_fields_set == {"pod"}:
            keys = [to_camel(name) for name in type(self).model_fields if name != "pod"]
            raise ValueError(f"it expects nothing: add one of {', '.join(keys)}")
        if bool(self.node) + bool(self.one_of) + self.pending > 1:
            raise ValueError("node, oneOf and pending exclude each other")
        return self


class Scenario(_Strict):
    """A cluster, pods that arrive in it, and where they must land."""

    model_config = ConfigDict(json_schema_extra={"$schema": "https://json-schema.org/draft/2020-12/schema"})

    kind: Literal["KubeplaceScenario"]
    version: Literal[1] = Field(description="The version of this format.")
    name: Text = Field("", description="The case's name. The default is the file's.")
    description: str = Field("", description="The case's statement in reports.")
    scheduler_config: Text = Field("", description="The path of a KubeSchedulerConfiguration.")
    nodes: list[Source] = Field(min_length=1, description=f"The whole cluster's nodes. {_SOURCES}")
    running: list[Source] = Field([], description=f"What is already in the cluster. {_SOURCES}")
    pods: list[Source] = Field(
        [], min_length=1, description=f"Pods or workloads to apply in turn. {_SOURCES}"
    )
    admission_plugins: list[Text] = Field([], description="Those that run beside the default ones.")
    lose: list[Text] = Field([], description="The nodes that then fail, by name or label selector.")
    drain: list[Text] = Field([], description="The nodes that are then drained, by name or label selector.")
    max_outcomes: int = Field(0, ge=1, description="How many ways to break ties are explored at most.")
    fail_on_pending: bool = Field(
        False, description="Every pod must run, and no rollout or drain be held up."
    )
    expect: list[Expectation] = Field([], min_length=1)

    @model_validator(mode="after")
    def _asks_and_claims(self) -> Self:
        if not (self.pods or self.drain or self.lose):
            raise ValueError("nothing happens in it: add pods, drain or lose")
        if not (self.expect or self.fail_on_pending):
            raise ValueError("it expects nothing: add expect or failOnPending")
        return self


@dataclass(frozen=True)
class ScenarioSource:
    """A scenario, and where it was written."""

    scenario: Scenario
    document: Document
    path: Path

    @property
    def name(self) -> str:
        return self.scenario.name or self.path.stem

    def beside(self, relative: str) -> Path:
        return self.path.parent / path_from(relative)

    def entries(self, section: str) -> Iterator[Entry]:
        for index, source in enumerate(getattr(self.scenario, section)):
            if isinstance(source, dict):
                yield from entries_at(self.document, (section, index), str(self.path))
            elif self.beside(source).exists():
                yield from read_manifests(self.beside(source).absolute())
            else:
                raise self.mistake(f"there is no file {self.beside(source)}", section, index)

    def mistake(self, cause: str, *place: str | int) -> BadInput:
        return BadInput(_located(self.path, self.document, place, cause))


def is_scenario(path: Path) -> bool:
    """Whether the file is meant as one. A mistake in it must then be an error, and not hide the file."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES)
    except OSError:
        return True  # it may be one, and reading it will say what is wrong
    text = content.decode(json.detect_encoding(content), errors="replace")
    lowered = text.lower()
    if any(_BEFORE_A_KEY.search(lowered, 0, found.start()) for found in _KIND.finditer(lowered)):
        return True
    if not _EXPECT.search(text):
        return False
    try:
        values = [document.value for document in parse(content)]
    except yaml.YAMLError:
        values = [dict.fromkeys(_TOP_LEVEL_KEY.findall(text))]
    tops = (*(value if isinstance(value, list) else [value]) for value in values)
    return any(isinstance(top, dict) and "expect" in top and top.keys() & {"nodes", "pods"} for top in tops)


def read_scenarios(path: Path) -> list[ScenarioSource]:
    found: dict[str, ScenarioSource] = {}
    for document in read_documents(path, str(path)):
        try:
            source = ScenarioSource(Scenario.model_validate(document.value), document, path)
        except ValidationError as invalid:
            raise BadInput(_first_mistake(path, document, invalid)) from None
        if found.setdefault(source.name, source) is not source:
            raise source.mistake(f"two scenarios are called {source.name!r}; give each a name", "name")
    return list(found.values())


def _first_mistake(path: Path, document: Document, invalid: ValidationError) -> str:
    # A newer version explains unknown keys, and a misspelt key explains a missing one.
    error = min(
        invalid.errors(),
        key=lambda found: (
            found["loc"] != ("version",) or found["type"] == "missing",
            found["type"] != "extra_forbidden",
        ),
    )
    place, cause = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        keys = [to_camel(name) for name in (Expectation if len(place) > 1 else Scenario).model_fields]
        close = get_close_matches(str(place[-1]), keys, 1)
        cause = f"unknown key; did you mean {close[0]}?" if close else f"unknown key; use {', '.join(keys)}"
    elif error["type"] == "model_type":
        cause = "this must be a mapping" if place else "a scenario is a mapping; put `---` between several"
    elif place == ("version",):
        cause = "this release of kubeplace reads `version: 1`"
    elif len(place) > 2 and place[0] != "expect":
        place, cause = place[:2], "this must be a manifest or the path of a file"
    return _located(path, document, place, cause)


def _located(path: Path, document: Document, place: tuple[str | int, ...], cause: str) -> str:
    return printable(": ".join(filter(None, [f"{path}, line {document.line(*place)}", dotted(place), cause])))
