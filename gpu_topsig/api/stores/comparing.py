"""Compares several matchers on the same trials."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpu_topsig.api.stores.opened import OpenedStore
from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.readers.places import as_url

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.recognition.comparison.entries import EntryChoices
    from gpu_topsig.recognition.comparison.result import Comparison
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers.base import Nearest
    from gpu_topsig.recognition.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.scoring import ShortChoice


class Comparing(OpenedStore):
    """The method that runs a protocol with several matchers."""

    def compare(
        self,
        matchers: EntryChoices = None,
        protocol: ProtocolChoice = "filter",
        *,
        reference: str | None = None,
        masks: str | os.PathLike[str] | None = None,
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
        **choice: Any,
    ) -> Comparison:
        """Evaluate several matchers on the very same trials, and test their differences.

        Parameters
        ----------
        matchers : list, or dict by title
            What to compare. Each is a matcher as for `evaluate`, a comparison method such as 'gei', or a
            `Collection` of signatures from elsewhere, under the store's ids. Text such as 'angle part=legs', or a
            dictionary such as {'matcher': 'angle', 'part': 'legs'}, gives one its own parameters or options. The key
            'collection' gives it a Collection. Each becomes a row for every configuration that it can tell from the
            others. By default, the store's usual matcher does so.
        protocol : str, path or mapping, default 'filter'
            As for `evaluate`.
        reference : str, optional
            The title of the row that the others are tested against. By default it is the first.
        masks : path or URL, optional
            Where the comparison methods find their masks: a store that `ingest` made, or the data set. By default
            they look where this store was filled from.
        options : dict, optional
            Options for every matcher that has them. A list of values makes a row of each.
        nearest, target, group, select, gallery, probe, train, short, device, client
            As for `evaluate`.
        **choice
            Parameters that choose configurations, such as `windows=[16, 24]`. One that is also a matcher's option,
            as `part` is for the comparison methods, sets that too.

        Returns
        -------
        Comparison
            The table, the tests and each row's `Evaluation`.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "angle", "gei part=legs"], gallery={"take": "01"}).table().index.tolist()
        ['located', 'angle', 'gei part=legs']
        """
        from gpu_topsig.recognition.comparison.entries import entries_from
        from gpu_topsig.recognition.comparison.rows import Request, rows_for
        from gpu_topsig.recognition.comparison.running import compare
        from gpu_topsig.recognition.protocols import load_protocol

        chosen = load_protocol(protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train)
        request = Request(self._store, chosen.grouped(group), choice, dict(options or {}), select, short)
        rows = [row for entry in entries_from(matchers) for row in rows_for(entry, request)]
        taken_as_options = {name for row in rows for name in row.matcher.Options.names()}
        self._require_known({name: value for name, value in choice.items() if name not in taken_as_options})
        inputs_url = None if masks is None else as_url(masks)
        return compare(rows, request, reference=reference, inputs_url=inputs_url, device=device, client=client)
