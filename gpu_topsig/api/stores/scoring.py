"""Measures how well a store's sequences are recognised."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpu_topsig.api.stores.opened import OpenedStore
from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import AnyMethod

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.recognition.evaluation import Evaluation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Nearest
    from gpu_topsig.recognition.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.scoring import ShortChoice


class Scoring(OpenedStore):
    """The methods that run a protocol."""

    def evaluate(
        self,
        protocol: ProtocolChoice = "filter",
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        nearest: Nearest | None = None,
        target: str | None = None,
        group: str | None = None,
        select: Filter = None,
        gallery: Filter = None,
        probe: Filter = None,
        train: TrainChoice = None,
        short: ShortChoice = "keep",
        device: DeviceChoice = "auto",
        client: Client | None = None,
        report: str | os.PathLike[str] | None = None,
        misses: int | None = None,
        report_frames: bool = False,
        **choice: Any,
    ) -> Evaluation:
        """Measure how often a matcher recognises probes from a gallery of enrolled sequences.

        Parameters
        ----------
        protocol : str, path or mapping, default 'filter'
            Which sequences are enrolled and which are probes: a name such as 'casia-c', a TOML file, or a
            mapping of the same keys. The default takes them from `gallery` and `probe`.
        matcher, options
            As for `query`.
        nearest : {'template', 'neighbour'}, optional
            Compare a probe with each class's mean, or with its nearest member. By default, as the protocol says.
        target : str, optional
            The label to recognise, in place of the protocol's. With neither, it is "action" if the store has
            several actions and `gallery` and `probe` do not choose by them, and otherwise "subject".
        group : str, optional
            A label whose values are left out of the gallery in turn.
        select : filter, optional
            Use only these of the sequences that the protocol selects.
        gallery, probe : filter, optional
            The sequences to enrol, and those to recognise, in place of the protocol's.
        train : filter, 'others' or 'gallery', optional
            What a matcher learns from, in place of the protocol's choice.
        short : {'keep', 'drop'}, default 'keep'
            What becomes of sequences that the method finds too short, such as walks of less than a stride.
        device : {'auto', 'cpu', 'gpu'}, default 'auto'
            Where to compute.
        client : distributed.Client, optional
            A cluster to share out distances that are costly for each pair.
        report : path or URL, optional
            Also write the results as an HTML page.
        misses : int, optional
            How many of the worst misses that page draws. The figures are personal data, so by default it draws nobody.
        report_frames : bool, default False
            Whether it shows their frames too. Unless `misses` says otherwise, it then draws four.
        **choice
            Parameters that choose configurations. If several match, each is scored.

        Returns
        -------
        Evaluation
            The rates, the curves and every trial.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]}).rank(1)
        100.0
        """
        from gpu_topsig.recognition.choices import collections_for
        from gpu_topsig.recognition.grids import evaluate_grid
        from gpu_topsig.recognition.protocols import load_protocol

        self._require_known(choice)
        if report_frames:
            _require_frames_can_be_reported(self.method, report)
        if report is not None:
            from gpu_topsig.plots.report import misses_to_draw, require_html_name

            require_html_name(report)  # before the evaluation, which may be long
            misses = misses_to_draw(misses, report_frames)
        elif misses:
            raise InputError("Misses are drawn in the report, so name a file for that too.")
        chosen = load_protocol(protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train)
        chosen = chosen.grouped(group)
        collections, notes = collections_for(self._store, chosen, choice, matcher)
        evaluation = evaluate_grid(
            collections,
            chosen,
            notes,
            select=select,
            matcher=matcher,
            options=options,
            short=short,
            device=device,
            client=client,
        )
        evaluation = self._with_frames(evaluation)
        if report is not None:
            from gpu_topsig.plots.report import write_report

            write_report(evaluation, report, misses=misses, frames=report_frames)
        return evaluation

    def _with_frames(self, evaluation: Evaluation) -> Evaluation:
        """The same evaluation, able to read its sequences' frames from this store's sources."""
        from gpu_topsig.sweep.frames import FrameReader

        assert evaluation.replay is not None
        reader = FrameReader(self._store, evaluation.replay.selection.collection.configuration)
        configurations = {name: self._with_frames(one) for name, one in evaluation.configurations.items()}
        replay = replace(evaluation.replay, frame_reader=reader)
        return replace(evaluation, replay=replay, configurations=configurations)


def _require_frames_can_be_reported(method: AnyMethod, report: object) -> None:
    from gpu_topsig.sweep.frames import require_frames

    if report is None:
        raise InputError("Frames are shown in the report, so name a file for that too.")
    require_frames(method)
