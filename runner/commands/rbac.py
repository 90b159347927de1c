"""`kubeplace rbac LEVEL...`: the shipped roles, for `kubectl apply -f -`."""

from kubeplace.clusters.access.preflight import RBAC
from kubeplace.runner.cli import parser_for


def main(arguments: list[str]) -> int:
    parser = parser_for("rbac")
    parser.add_argument("levels", nargs="+", choices=sorted(path.stem for path in RBAC.glob("*.yaml")))
    levels = parser.parse_args(arguments).levels
    print("---\n".join((RBAC / f"{level}.yaml").read_text() for level in levels), end="")
    return 0
