"""Reading a YAML file of settings, such as a kubeconfig or a scheduler configuration."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, override

import yaml

from kubeplace.helpers.errors import BadInput


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML's own would read the name `1.30` as the number 1.3, and keep the last of two equal keys."""

    yaml_implicit_resolvers: dict[str | None, Any] = {}  # noqa: RUF012

    @override
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        mapping: dict[Hashable, Any] = super().construct_mapping(node, deep)
        return mapping


for _tag, _pattern in {
    "null": "null|~|",
    "bool": "true|false|yes|no",
    "int": "0|-?[1-9][0-9]*",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?i:{_pattern})$"), None)


def read_mapping(path: Path, role: str) -> dict[str, Any]:
    """The one mapping that a file holds; an empty file gives an empty one. `role` names it in errors."""
    try:
        # Given bytes, libyaml deals with byte-order marks and UTF-16.
        values = [value for value in yaml.load_all(path.read_bytes(), _Loader) if value is not None]
    except OSError as error:
        raise BadInput(f"cannot read the {role} {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"the {role} {path} is not valid YAML: {describe(error)}") from None
    if len(values) > 1 or not all(isinstance(value, dict) for value in values):
        raise BadInput(f"the {role} {path} must hold one YAML mapping")
    return values[0] if values else {}


def describe(error: yaml.YAMLError) -> str:
    """The place and the cause, without PyYAML's excerpt, which could show a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}, column {error.problem_mark.column + 1}: {error.problem}"
    if isinstance(error, yaml.reader.ReaderError):
        return f"byte {error.position + 1}: {error.reason}; save the file as UTF-8"
    return str(error).splitlines()[0]
