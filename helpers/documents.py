"""Reading a user's YAML or JSON file."""

from pathlib import Path
from typing import Any

import yaml

from kubeplace.helpers.errors import BadInput

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_mapping(path: Path, role: str) -> dict[str, Any]:
    """The one mapping that a file holds; an empty file gives an empty one. `role` names it in errors."""
    try:
        # Given bytes, PyYAML deals with byte-order marks and UTF-16.
        documents = [each for each in yaml.load_all(path.read_bytes(), _Loader) if each is not None]
    except OSError as error:
        raise BadInput(f"cannot read the {role} {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise BadInput(f"the {role} {path} is not valid YAML: {describe(error)}") from None
    if len(documents) > 1 or not all(isinstance(each, dict) for each in documents):
        raise BadInput(f"the {role} {path} must hold one YAML mapping")
    return documents[0] if documents else {}


def describe(error: yaml.YAMLError) -> str:
    """The place and the cause, without PyYAML's excerpt, which could show a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}, column {error.problem_mark.column + 1}: {error.problem}"
    return str(error).splitlines()[0]
