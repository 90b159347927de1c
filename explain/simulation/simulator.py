"""Answering a question about a cluster, by letting the real programs play it out."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubeplace.explain.result import Answer
from kubeplace.explain.simulation.control_plane import ControlPlane, Unreadable
from kubeplace.explain.simulation.loading import Loader
from kubeplace.explain.simulation.scope import Scope
from kubeplace.explain.simulation.simulation import Question, Simulation
from kubeplace.explain.simulation.store import Store
from kubeplace.explain.simulation.ties import Ties
from kubeplace.explain.simulation.validation import find_unreadable
from kubeplace.helpers.errors import BadInput, ClusterDown
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.text import printable


class Simulator(ControlPlane):
    """Answers one question after another."""

    _store: Store | None = None

    def answer(self, question: Question) -> Answer:
        """With every tie going to the first by name."""
        return self.load(question)(Ties())

    def load(self, question: Question) -> Callable[[Ties], Answer]:
        """Returns what plays the question out, for one way after another to break ties."""
        scheduler = self.scheduler
        if question.scheduler_config is not None:
            scheduler = self._scheduler(question.scheduler_config)
            scheduler.validate()
        scope = Scope(question.snapshot, question.what_if)
        loader = Loader(self, question.snapshot, scope, question.admission_plugins)
        self._forget_store()

        def play(ties: Ties) -> Answer:
            """Each workload's room is measured where the others' extra replicas have not been."""
            first, *others = question.what_if.fit or [None]
            with self._as_loaded(loader) as store:
                answer = Simulation(store, loader, question, scheduler, ties).run(first)
            script = [step.chosen for step in ties.steps if len(step.options) > 1]
            for workload in others:
                with self._as_loaded(loader) as store:
                    answer.fits += (
                        Simulation(store, loader, question, scheduler, Ties(script)).run(workload).fits
                    )
            return answer

        return play

    @contextmanager
    def _as_loaded(self, loader: Loader) -> Iterator[Store]:
        if self._store is None:
            self._loaded = self._load(loader)
        else:
            self._store.roll_back()
        self._store = store = Store(self.etcd, self._loaded, self.group.check)
        try:
            yield store
        except Unreadable as unreadable:
            find_unreadable(self.api, loader.snapshot.of_kind(unreadable.kind))
            raise
        finally:
            self.stop_acting()
            if store.all("ResourceQuota"):  # admission remembers what has been used
                self.forget_admission()
                self._forget_store()

    def _load(self, loader: Loader) -> list[Manifest]:
        try:
            return loader.load()
        except ClusterDown as down:
            if not (
                unknown := re.search(r'enable-admission-plugins plugin \\?"(.*?)\\?" is unknown', str(down))
            ):
                raise
            self.forget_admission()
            raise BadInput(printable(f"this Kubernetes has no admission plugin {unknown[1]!r}")) from None
        except BadInput:
            self.forget_admission()  # it may have been given what it cannot read
            raise

    def _forget_store(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
