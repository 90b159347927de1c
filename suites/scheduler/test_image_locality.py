"""The ImageLocality score: nodes that already hold a pod's images are preferred."""

from copy import replace

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, KnownDefect
from kubeplace.helpers.kube.manifests import NODES, Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.objects import image_list, node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.mismatch import WrongScores
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import eventually

pytestmark = [pytest.mark.image_locality, pytest.mark.needs(Need.SYNTHETIC_NODES)]
upstream = pytest.mark.upstream(
    "kubernetes/kubernetes: pkg/scheduler/framework/plugins/imagelocality/image_locality_test.go"
)

# What a node holds: each image's size in MiB, which is also its name, and the tags that it lists.
type Held = dict[int, tuple[str, ...]]
MANY_TAGS: Held = {40: ("latest", "v1", "v1"), 300: ("latest", "v1"), 2000: ("latest",)}
TWO_TAGS: Held = {250: ("latest",), 10: ("latest", "v1")}
DIGEST = "sha256:" + "5e" * 32
STALE_COUNT = "kube-scheduler keeps a node's old count of an image's holders until that node changes"


def latest(*sizes: int) -> Held:
    return dict.fromkeys(sizes, ("latest",))


def image(sandbox: Sandbox, size: int) -> str:
    # An image's size is shared cluster-wide by name, so every case has names of its own.
    return f"kubeplace.invalid/{sandbox.name}/{size}"


def holder(sandbox: Sandbox, held: Held) -> Manifest:
    return node(
        holding={tuple(f"{image(sandbox, size)}:{tag}" for tag in tags): size for size, tags in held.items()}
    )


@pytest.mark.core
@upstream
@pytest.mark.parametrize(
    ("images", "init_images", "held", "scores"),
    [
        pytest.param([40, 250], [], [MANY_TAGS, TWO_TAGS], [0, 5], id="larger-image-wins"),
        pytest.param([40, 300], [], [MANY_TAGS, TWO_TAGS], [7, 0], id="images-add-up"),
        pytest.param([10, 4000], [], [latest(4000, 30), TWO_TAGS], [100, 0], id="capped-at-100"),
        pytest.param(
            [10, 4000], [], [latest(4000, 30), TWO_TAGS, {}], [66, 0, 0], id="diluted-by-third-node"
        ),
        pytest.param(
            [300, 600, 900],
            [],
            [latest(600, 40, 900), latest(300, 600, 900), {}],
            [32, 36, 0],
            id="shared-images",
        ),
        pytest.param([30, 40], [], [latest(20, 30, 40), latest(4000, 30)], [1, 0], id="small-images"),
        pytest.param(
            [30],
            [300],
            [MANY_TAGS, latest(20, 30, 40)],
            [6, 0],
            id="init-container",
            marks=pytest.mark.since("1.30", "init containers count towards image locality"),
        ),
    ],
)
def test_score_follows_bytes_held(
    sandbox: Sandbox, images: list[int], init_images: list[int], held: list[Held], scores: list[int]
) -> None:
    """A node scores by the bytes of the pod's images that it holds, and the best node gets the pod."""
    nodes = sandbox.nodes(*(holder(sandbox, holding) for holding in held))
    decision = sandbox.schedule(
        pod(
            images=[image(sandbox, size) for size in images],
            init_images=[image(sandbox, s) for s in init_images],
        )
    )
    sandbox.assert_ranking(decision, {"ImageLocality": dict(zip(nodes, scores, strict=True))})


@pytest.mark.feature_gate("ImageVolume", since="1.31", on_since="1.35")
def test_image_volume(sandbox: Sandbox) -> None:
    """An image volume counts from 1.36, and from 1.37 raises the ceiling as a container's image does."""
    with_volume, with_container = sandbox.nodes(holder(sandbox, latest(1600)), holder(sandbox, latest(500)))
    volume = {"name": "model", "image": {"reference": image(sandbox, 1600)}}
    decision = sandbox.schedule(pod(images=[image(sandbox, 500)], volumes=[volume]))
    release = sandbox.cluster.release
    scores = (39, 11) if release >= Release(1, 37) else (79, 23) if release >= Release(1, 36) else (0, 23)
    sandbox.assert_ranking(
        decision, {"ImageLocality": dict(zip((with_volume, with_container), scores, strict=True))}
    )


def assert_name_matches(sandbox: Sandbox, pod_says: str, match: str, near_miss: str) -> None:
    """Each argument is an image reference, with `{}` for the case's own image name."""
    missed, matched = sandbox.nodes(
        *(node(holding={name.format(sandbox.name): 1000}) for name in (near_miss, match))
    )
    decision = sandbox.schedule(pod(images=[pod_says.format(sandbox.name)]))
    sandbox.assert_ranking(decision, {"ImageLocality": {matched: 48, missed: 0}})


@pytest.mark.core
@upstream
@pytest.mark.parametrize(
    ("pod_says", "match", "near_miss"),
    [
        pytest.param("{}", "{}:latest", "{}", id="no-tag"),
        pytest.param(
            "host.invalid:5000/{}", "host.invalid:5000/{}:latest", "host.invalid:5000/{}", id="port"
        ),
        pytest.param("{}:tag", "{}:tag", "{}:latest", id="tag"),
        pytest.param(f"{{}}@{DIGEST}", f"{{}}@{DIGEST}", f"{{}}@{DIGEST}:latest", id="digest"),
    ],
)
def test_name_matching(sandbox: Sandbox, pod_says: str, match: str, near_miss: str) -> None:
    """A name with no tag or digest matches `:latest`; any other matches only itself."""
    assert_name_matches(sandbox, pod_says, match, near_miss)


def test_short_name_misses_the_full_name(sandbox: Sandbox) -> None:
    """`nginx` does not match `docker.io/library/nginx:latest`, the name that runtimes report."""
    full_name = f"docker.io/library/{sandbox.name}"
    holding, empty = sandbox.nodes(node(holding={f"{full_name}:latest": 1000}), node())
    short = sandbox.schedule(pod(images=[sandbox.name]))
    sandbox.assert_ranking(short, {"ImageLocality": {holding: 0, empty: 0}})
    full = sandbox.schedule(pod(images=[full_name]))
    sandbox.assert_ranking(full, {"ImageLocality": {holding: 48, empty: 0}})


@pytest.mark.needs(Need.SCHEDULER_LOG)
def test_equal_holders_score_equally(request: pytest.FixtureRequest, sandbox: Sandbox) -> None:
    """Two of three nodes with the same 900 MiB image both score 59, whichever got it first."""
    if sandbox.cluster.profile.weights["ImageLocality"]:
        request.applymarker(pytest.mark.xfail(strict=False, raises=KnownDefect, reason=STALE_COUNT))
    first, second, empty = sandbox.nodes(node(), node(), node())
    sizes = iter(range(900, 10**6))

    def arrive_in_turn() -> Decision:
        name = f"{image(sandbox, next(sizes))}:latest"
        gains = {"status": {"images": image_list({name: 900})}}
        untouched = sandbox.synthetic.update(first, gains, refresh_holders=False)
        sandbox.synthetic.confirm()  # a scheduling cycle between the two arrivals
        sandbox.synthetic.update(second, gains, refresh_holders=False)
        decision = sandbox.schedule(pod(images=[name]))
        # On a full cluster, controllers touch a new node for a moment, which spoils the set-up.
        now = sandbox.api.get(f"{NODES}/{first}")
        assert now["metadata"]["resourceVersion"] == untouched["metadata"]["resourceVersion"]
        return decision

    decision = eventually(
        arrive_in_turn, what=f"{first} to be left alone", within=SCHEDULING, blame=EnvironmentFault
    )

    def is_stale(profile: Profile) -> bool:
        scores = replace(decision, weights=profile.weights).scores("ImageLocality")
        return scores == {first: 28, second: 59, empty: 0}

    if is_stale(sandbox.cluster.profile):
        raise KnownDefect("the first holder scored 28 and the second 59")
    try:
        sandbox.assert_ranking(decision, {"ImageLocality": {first: 59, second: 59, empty: 0}})
    except WrongScores as wrong:
        is_right = wrong.fits
        wrong.fits = lambda profile: is_right(profile) or is_stale(profile)
        raise
