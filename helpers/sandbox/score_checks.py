"""Holding a decision's scores to what is expected: from the scheduler's log, or else from placements."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from kubeplace.helpers.errors import BadInput, Unavailable, WrongBehaviour
from kubeplace.helpers.objects import containers_of
from kubeplace.helpers.sandbox.score_inference import Upset
from kubeplace.helpers.scheduler.decision import Decision, Expected, score_table
from kubeplace.helpers.scheduler.mismatch import WrongScores
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS, Profile
from kubeplace.helpers.scheduler.reference_models import Ranking
from kubeplace.helpers.scheduler.reference_models.scene import Scene

__tracebackhide__ = True


def misscored(
    decision: Decision, expected: Expected, profile: Profile, skippable: Collection[str]
) -> list[str]:
    """The plugins whose logged scores are wrong. Those that are `skippable` may give none in place of 0."""

    def is_wrong(plugin: str) -> bool:
        logged, weight = decision.weighted or {}, profile.weights[plugin]
        observed = {node: given[plugin] for node, given in logged.items() if plugin in given}
        if not weight:
            return bool(observed)
        if plugin in skippable and not observed:
            observed = dict.fromkeys(logged, 0)
        return observed != {node: score * weight for node, score in expected[plugin].items()}

    return list(filter(is_wrong, expected))


def wrong_scores(decision: Decision, plugin: str) -> str:
    weight = decision.weights[plugin]
    return f"wrong {plugin} scores ({f'weight {weight}' if weight else 'disabled'})\n{score_table(decision)}"


def skip_if_unmodelled(decision: Decision, profile: Profile) -> None:
    """Skip if something that no model follows has a say in where the pod lands, as far as one can tell."""
    asked = {*container.get("resources", {}).get("requests", {}) for container in containers_of(decision.pod)}
    for extender in profile.extenders:
        managed = {resource.get("name") for resource in extender.get("managedResources") or []}
        if not managed or managed & asked:
            raise Unavailable("needs scores that the reference models can follow: an extender scores nodes")
    for plugin in profile.unknown_plugins:
        if decision.weighted is None or len({given.get(plugin) for given in decision.weighted.values()}) > 1:
            raise Unavailable(f"needs scores that the reference models can follow: they do not know {plugin}")


@dataclass
class RankingCheck:
    """One decision against the reference models."""

    decision: Decision
    scene: Scene
    profile: Profile

    def run(self, by_default: Expected, infer: Callable[[Expected], None] | None) -> None:
        """`infer` checks scores by placements. Without it and without a log, only the winner is checked."""
        self._check_models(by_default)
        decision, ranking = self.decision, Ranking.of(self.scene, self.profile)
        if decision.node not in ranking.feasible and (decision.node or ranking.feasible):
            fits = ", ".join(ranking.feasible) or "no node"
            raise WrongBehaviour(f"the pod fits on {fits}, but the scheduler's answer is {decision}")
        if len(ranking.feasible) < 2:  # then the scheduler scores nothing
            if decision.weighted:
                raise WrongBehaviour(f"the pod fits on one node, but {len(decision.weighted)} were scored")
            return
        self._plugins = list(by_default or DEFAULT_WEIGHTS)
        decision.expected |= self._claims(ranking)
        if decision.weighted is not None and (wrong := self._misscored(self.profile)):
            raise WrongScores(wrong_scores(decision, wrong[0]), self.profile, self._gives_the_decision)
        skip_if_unmodelled(decision, self.profile)
        if decision.node not in ranking.best:
            decision.expected |= self._telling(ranking)
            complaint = f"{' or '.join(ranking.best)} should have won, but {decision.node} got the pod"
            raise WrongScores(f"{complaint}\n{score_table(decision)}", self.profile, self._gives_the_decision)
        if decision.weighted is None and infer:
            try:
                infer(self._telling(ranking) or self._claims(ranking))
            except Upset as upset:
                raise WrongScores(str(upset), self.profile, self._gives(upset)) from None

    def _check_models(self, by_default: Expected) -> None:
        predicted = self._scores(Ranking.of(self.scene, Profile())) if by_default else {}
        for plugin, scores in by_default.items():
            if scores != predicted[plugin]:
                raise BadInput(
                    f"the case states the {plugin} scores {scores} for upstream's default profile, but the "
                    f"reference model gives {predicted[plugin]}"
                )

    def _scores(self, ranking: Ranking) -> dict[str, dict[str, int]]:
        zeros = dict.fromkeys(ranking.feasible, 0)
        return {plugin: ranking.scores.get(plugin) or zeros for plugin in DEFAULT_WEIGHTS}

    def _claims(self, ranking: Ranking) -> dict[str, dict[str, int]]:
        return {plugin: scores for plugin, scores in self._scores(ranking).items() if plugin in self._plugins}

    def _telling(self, ranking: Ranking) -> dict[str, dict[str, int]]:
        """The scores of the plugins that tell the nodes apart."""
        return {plugin: scores for plugin, scores in ranking.scores.items() if len({*scores.values()}) > 1}

    def _misscored(self, profile: Profile) -> list[str]:
        ranking = Ranking.of(self.scene, profile)
        skipping = [plugin for plugin, scores in ranking.scores.items() if not scores]
        if not any(profile.weights[plugin] for plugin in ranking.scores.keys() - skipping):
            # Then the log may not even list the nodes.
            return [plugin for plugin in self._plugins if any(self.decision.scores(plugin).values())]
        return misscored(self.decision, self._claims(ranking), profile, skipping)

    def _gives_the_decision(self, profile: Profile) -> bool:
        scored_alike = self.decision.weighted is None or not self._misscored(profile)
        return scored_alike and self.decision.node in Ranking.of(self.scene, profile).best

    def _gives(self, upset: Upset) -> Callable[[Profile], bool]:
        def fits(profile: Profile) -> bool:
            ranking = Ranking.of(self.scene, profile)
            weighed = Ranking(ranking.feasible, {**ranking.scores, **upset.counterweights}, profile.weights)
            return upset.winner in weighed.best

        return fits
