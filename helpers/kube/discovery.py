"""Where an API server keeps each kind, as its own discovery tells."""

from functools import partial
from typing import NamedTuple

from kubeplace.helpers.errors import BadInput, EnvironmentFault, Unavailable
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest, api_root, name_of
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually


class Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool

    def collection(self, namespace: str | None) -> str:
        return f"{self.root}{f'/namespaces/{namespace}' if self.namespaced else ''}/{self.plural}"


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], Resource] = {}

    def resource(self, manifest: Manifest) -> Resource:
        if not (manifest.get("apiVersion") and manifest.get("kind")):
            raise BadInput("a manifest needs an apiVersion and a kind")
        api_version, kind = key = manifest["apiVersion"], manifest["kind"]
        if key not in self._known:
            if (listing := self._api.find(api_root(api_version))) is None:
                raise Unavailable(f"needs a cluster that serves {api_version}")
            self._known |= {
                (api_version, served["kind"]): Resource(
                    api_root(api_version), served["name"], served["namespaced"]
                )
                for served in listing["resources"]
                if "/" not in served["name"]
            }
        if key in self._known:
            return self._known[key]
        kinds = ", ".join(sorted(known for version, known in self._known if version == api_version))
        # A group of custom resources may be installed in part. A group with no dot is never custom.
        lacking = Unavailable if "." in api_version.rpartition("/")[0] else BadInput
        raise lacking(f"this cluster's {api_version} has no kind {kind}; there are: {kinds}")

    def wait_for(self, definition: Manifest) -> None:
        """Until the kind of a new CustomResourceDefinition is served."""
        spec = definition["spec"]
        for version in (version["name"] for version in spec["versions"] if version["served"]):
            kind = {"apiVersion": f"{spec['group']}/{version}", "kind": spec["names"]["kind"]}
            self._known.pop((kind["apiVersion"], kind["kind"]), None)
            eventually(
                partial(self.resource, kind),
                what=f"{name_of(definition)} to be served",
                within=REQUEST,
                tolerate=(Unavailable,),
                blame=EnvironmentFault,
            )

    def path_of(self, manifest: Manifest) -> str:
        collection = self.resource(manifest).collection(manifest["metadata"].get("namespace"))
        return f"{collection}/{name_of(manifest)}"
