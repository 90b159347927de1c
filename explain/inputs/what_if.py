"""What a user asks beyond where pods land: about nodes that are drained or lost, and about room."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.notes import listed
from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.scheduler.reference_models.selectors import all_hold
from kubeplace.helpers.util.text import printable

FIT_LIMIT = 1000
_KEY = r"[A-Za-z0-9][\w./-]*"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})\s*(?:(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)"
    r"|\s(?P<word>in|notin)\s*\((?P<values>[\w., -]*)\))?)\s*",
    re.ASCII,
)


@dataclass(frozen=True)
class WhatIf:
    """All of it follows the workloads: nodes are lost, then drained, and then the room is measured."""

    drain: frozenset[str] = frozenset()
    lose: frozenset[str] = frozenset()
    fit: Mapping[Key, int] = frozendict()
    """For a workload, how many more replicas to try at most."""

    @property
    def leaving(self) -> frozenset[str]:
        return self.drain | self.lose


def fittable(workloads: Sequence[Entry]) -> list[Key]:
    if not (keys := [workload.key for workload in workloads if workload.kind != "DaemonSet"]):
        raise workloads[0].mistake("a DaemonSet has one pod a node, so there is no more of it to fit")
    return keys


def select_nodes(texts: Sequence[str], nodes: Sequence[Entry]) -> frozenset[str]:
    """Each text is a node's name or a label selector, and must mean some node."""
    names, chosen = {node.name for node in nodes}, set[str]()
    for text in texts:
        if (name := text.removeprefix("node/")) in names:
            chosen.add(name)
            continue
        rules = _rules(text)
        if not (found := {node.name for node in nodes if all_hold(rules, node.metadata.get("labels", {}))}):
            there = listed(sorted(names))
            raise BadInput(printable(f"no node has the name or the labels {text!r}; there are: {there}"))
        chosen |= found
    return frozenset(chosen)


def _rules(selector: str) -> list[Manifest]:
    rules = []
    for part in re.split(r",(?![^(]*\))", selector):
        if not (found := _REQUIREMENT.fullmatch(part)):
            raise BadInput(printable(f"{selector!r} is neither a node's name nor a label selector"))
        if found["sign"] or found["word"]:
            operator = "NotIn" if found["sign"] == "!=" or found["word"] == "notin" else "In"
            values = [value.strip() for value in (found["value"] or found["values"] or "").split(",")]
        else:
            operator, values = "DoesNotExist" if found["absent"] else "Exists", []
        rules.append({"key": found["key"] or found["absent"], "operator": operator, "values": values})
    return rules
