"""ImageLocality."""

import re

from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import MIB
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores

TOO_LITTLE_TO_MATTER = 23 * MIB
ENOUGH_FOR_ONE_IMAGE = 1000 * MIB


def scores(scene: Scene, _: Profile, feasible: list[str]) -> Scores:
    spec, release = scene.pod["spec"], scene.release
    inits = spec.get("initContainers", []) if release >= Release(1, 30) else []
    images = [container["image"] for container in (*inits, *spec["containers"])]
    volumes = [volume["image"]["reference"] for volume in spec.get("volumes", []) if "image" in volume]
    ceiling = ENOUGH_FOR_ONE_IMAGE * (len(images) + len(volumes) * (release >= Release(1, 37)))
    images += volumes if release >= Release(1, 36) else []
    names = [name if re.search(r":[^/]*$", name) else f"{name}:latest" for name in images]
    held = {
        node: {
            name: image["sizeBytes"] for image in own["status"].get("images") or [] for name in image["names"]
        }
        for node, own in scene.nodes.items()
    }
    # An image that few nodes hold counts for less, or they would attract every pod that uses it.
    everyone = len(scene.nodes) + scene.other_nodes
    spread = {name: sum(name in sizes for sizes in held.values()) / everyone for name in names}

    def score(node: str) -> int:
        counted = sum(int(held[node].get(name, 0) * spread[name]) for name in names)
        floor = TOO_LITTLE_TO_MATTER
        return 100 * (min(max(counted, floor), ceiling) - floor) // (ceiling - floor)

    return {node: score(node) for node in feasible}
