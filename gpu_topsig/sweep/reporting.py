"""What a sweep tells its user: how it goes, and what it did."""

from dataclasses import dataclass, field

from gpu_topsig.sweep.placing import SourceChange
from gpu_topsig.topology.engines import Engine


class Progress:
    """Is told how a sweep goes. This one shows nothing, and its subclasses draw a bar."""

    def connected(self, dashboard: str) -> None:
        """The cluster answers, and has its dashboard at this address."""

    def waiting(self) -> None:
        """The cluster has no worker yet."""

    def compiling(self) -> None:
        """A kernel is being compiled, which a machine does once. Any thread may call this, for each kernel."""

    def begin(self, activity: str, total: int) -> None:
        """An activity starts, on `total` inputs."""

    def advance(self, count: int) -> None:
        """This many more inputs are done. It is negative if their results were lost."""


@dataclass
class Summary:
    """What a run did.

    Attributes
    ----------
    store : str
        The store's absolute path, or its URL.
    inputs : int
        How many inputs the run found, apart from erased ones.
    computed : int
        How many of them it read and computed. The others were up to date.
    ok : int
        How many of them have results in every configuration, from this run or an earlier one.
    skipped : int
        How many have nothing to compute from in some configuration, and have failed in none.
    failed : int
        How many could not be read or computed in some configuration. The next run tries them again.
    vanished : int
        How many of the store's inputs are absent or unreadable. They keep their results, and recognition leaves
        them out.
    new : int
        How many inputs the store gained.
    erased : int
        How many inputs the run left out, because `remove` had erased them.
    sources : dict of str to str
        The place of each of the store's sources, by the name that the label "source" has for it.
    source_change : {'none', 'first', 'added', 'moved', 'copy', 'widened'}
        What the input was to the store: a source or a part of one, its first source, a further one, a source at a
        new place, a copy of a source, or a folder that holds a source.
    shared_subjects : int
        Where a source was added or widened: how many subjects the new inputs have in common with the old.
    migrated : bool
        Whether the store was rewritten from an earlier format.
    repaired : list of str
        The store's files that were found damaged, by their paths within it.
    lost : int
        How many inputs lost a result to that damage which this run could not compute again. They are pending.
    configurations : list of str
        Each configuration that was asked for, by the settings that tell it from the others.
    engine : {'fast', 'gudhi'}
        What found the barcodes.
    devices : list of str
        The kinds of device that computed, with the busiest first. It is empty if nothing was computed.
    gpu_fault : str
        What a GPU did wrong, if one did. The CPU then computed everything.
    seconds : float
        How long the whole run took.
    startup_seconds : float
        How much of that went on starting or joining the cluster.
    dashboard : str
        The address of the cluster's dashboard. A local cluster's closes when the run ends. It is empty if the job was
        too small to need a cluster.
    problems : list of dict
        The "sequence", "status" and "reason" of up to 20 inputs that are not ok, with failures first.

    Examples
    --------
    >>> summary = ts.run("topsig-demo/walks", "topsig-demo/walks.zarr", progress=False)
    >>> summary.inputs, summary.ok, summary.computed
    (16, 16, 0)
    """

    store: str
    inputs: int
    computed: int
    ok: int
    skipped: int
    failed: int
    vanished: int
    new: int
    erased: int
    sources: dict[str, str]
    source_change: SourceChange
    shared_subjects: int
    migrated: bool
    repaired: list[str]
    lost: int
    configurations: list[str]
    engine: Engine
    devices: list[str]
    gpu_fault: str
    seconds: float
    startup_seconds: float
    dashboard: str
    problems: list[dict[str, str]] = field(repr=False)
