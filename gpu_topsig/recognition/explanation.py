"""The result of `explain`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpu_topsig.recognition.display import JsonObject, records
from gpu_topsig.recognition.matches import Match
from gpu_topsig.store.names import apart_from

DISTANCE = "distance"  # the last row of the table


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation:
    """Why a probe was matched as it was, as a store's `explain` and an evaluation's return it.

    Jupyter shows it as a picture, and printing it gives the numbers.

    Attributes
    ----------
    probe : str
        The probe's id.
    target : str
        The label whose values are the classes, such as "subject".
    truth : str
        The probe's own class. It is empty if that is not known.
    matcher : str
        The matcher's name.
    parts : tuple of str
        The names of the terms that the matcher's distance is a sum of. Some matchers have none.
    matches : tuple of Match
        The winner and then the truth or, unless the winner is wrong, the runner-up. Each has its `role`, its class's
        `name`, its `sequences`, its `distance`, the parts' `shares`, `mirrored` and `differences`.
    rank : int or None
        For an evaluation's trial, the place of the true class among all classes.
    frames : dict of str to ndarray
        If they were asked for: some frames (frame, row, column) of the probe and of each match's nearest sequence.

    Examples
    --------
    >>> explanation = ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090")
    >>> [match.role for match in explanation.matches]
    ['winner', 'runner-up']
    """

    probe: str
    target: str
    truth: str
    matcher: str
    parts: tuple[str, ...]
    matches: tuple[Match, ...]
    rank: int | None = None
    frames: Mapping[str, np.ndarray] = field(default_factory=dict)

    def table(self) -> pd.DataFrame:
        """Tabulate each part's share of each distance.

        Returns
        -------
        DataFrame
            A column for each match, named by its role. It has a row for each part, and then their sum, "distance".

        Examples
        --------
        >>> table = ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").table()
        >>> table.index[[0, -1]].tolist()
        ['band_1', 'distance']
        """
        columns = {match.role: [*match.shares, match.distance] for match in self.matches}
        return pd.DataFrame(columns, index=pd.Index([*self.parts, apart_from(self.parts, DISTANCE)], name="part"))

    def title(self) -> str:
        """Say in one line what became of the probe.

        Returns
        -------
        str

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").title()
        '001/nm-01/090 is rightly taken for subject 001 by located'
        """
        first = self.matches[0]
        if first.role == "other":
            return f"{self.probe} against {first.sequences[0]}, by {self.matcher}"
        if not first.name:
            return f"{self.probe} is nearest to {first.sequences[0]}, by {self.matcher}"
        verdict = "" if not self.truth else "rightly " if first.name == self.truth else "wrongly "
        title = f"{self.probe} is {verdict}taken for {self.target} {first.name} by {self.matcher}"
        return f"{title}, and the truth has rank {self.rank:,}" if self.rank and self.rank > 1 else title

    def remarks(self) -> list[str]:
        """Say who each match is.

        Returns
        -------
        list of str
            A sentence for each match.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090", "002/nm-01/090").remarks()
        ['Other: subject 002, 002/nm-01/090.']
        """
        return [self._remark(match) for match in self.matches]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path
            A path or an fsspec URL that ends in `.png`, `.pdf`, `.svg` or `.jpg`.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").save("match.pdf")
        """
        from gpu_topsig.plots.explanations import save  # late, since Matplotlib is slow to import

        save(self, path)

    def to_dict(self) -> JsonObject:
        """Give what `topsig explain --json` prints.

        Returns
        -------
        dict
            Plain values that `json.dumps` takes. It holds no pictures.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").to_dict()["matches"][0]["name"]
        '001'
        """
        matches = [
            {"role": one.role, "name": one.name, "sequences": list(one.sequences), "mirrored": one.mirrored}
            for one in self.matches
        ]
        result = {name: getattr(self, name) for name in ("probe", "target", "truth", "matcher", "rank")}
        return result | {"matches": matches, "table": records(self.table().reset_index())}

    def __repr__(self) -> str:
        return "\n".join([self.title(), self.table().to_string(float_format="{:.4g}".format), *self.remarks()])

    def _repr_png_(self) -> bytes:
        from gpu_topsig.plots.explanations import render

        return render(self, "png")

    def _remark(self, match: Match) -> str:
        clauses = [f"{self.target} {match.name}"] if match.name else []
        if len(match.sequences) > 1:
            clauses.append(f"the mean of {len(match.sequences):,} sequences, of which {match.sequences[0]} is nearest")
        else:
            clauses += match.sequences
        if match.mirrored:
            clauses.append("against the probe's mirror image")
        return f"{match.role.capitalize()}: {', '.join(clauses)}."
