"""Works out the labels of a run's inputs, by the rules that their sources remember and those that it names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpu_topsig.readers.labels import PATH_ORIGIN, Labelling, LabelRule, Origins, named_rules, with_rules
from gpu_topsig.readers.places import is_within
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder
from gpu_topsig.sweep.inputs import DataSet
from gpu_topsig.sweep.placing import Found, Placement


@dataclass(frozen=True)
class LabelOptions:
    """What a run says about labels, as `gpu_topsig.run` describes."""

    pattern: str | None = None
    table: str | None = None
    forget: bool = False


def label_inputs(store: Store, data: DataSet, placement: Placement, options: LabelOptions) -> list[Origins]:
    """The labels of each of the data set's inputs. The placement's sources gain the rules that the run names."""
    earlier = {} if options.forget else dict(zip(placement.stored_ids, store.label_origins(), strict=True))
    vanished = store.vanished()
    labels: list[Origins] = [{}] * len(data.ids)
    for found in placement.found:
        named_now = named_rules(options.pattern, options.table, found.placed.below)
        source = placement.sources[found.placed.source]
        source = replace(source, label_rules=with_rules(_remembered(source, found, data, options.forget), named_now))
        placement.sources[source.name] = source

        # A table is matched against the whole source, so that it means the same in a run over a sub-folder.
        others = [placement.stored_ids[row] for row in found.other_rows.tolist() if not vanished[row]]
        paths = found.placed.paths + (source.paths_of(others) if data.label_origins is None else [])
        of_paths = [earlier.get(id, {}) for id in source.ids_of(paths)]
        labelling = Labelling(paths, source.url, source.label_rules, named_now, of_paths)
        for position, origins in zip(found.folder.positions.tolist(), _work_out(labelling, data, found), strict=False):
            labels[position] = origins
    return labels


def worth_recording(origins: Origins) -> Origins:
    """Labels that all come from the path need no record of their origins."""
    return {} if origins.keys() <= {PATH_ORIGIN} else origins


def shared_subjects(first: Sequence[dict[str, str]], second: Sequence[dict[str, str]]) -> int:
    """How many values of the label "subject" two sets of inputs have in common."""
    subjects = [{labels.get("subject", "") for labels in side} for side in (first, second)]
    return len(subjects[0] & subjects[1] - {""})


def _remembered(source: SourceFolder, found: Found, data: DataSet, forget: bool) -> list[LabelRule]:
    """The rules that stay. An ingested store's are those that it has now, whatever it had before."""
    brought = found.placed.label_rules

    def stays(rule: LabelRule) -> bool:
        if rule in brought or not is_within(rule.below, found.placed.below):
            return True
        return not forget and not (rule.ingested and data.label_origins is not None)

    return list(filter(stays, source.label_rules))


def _work_out(labelling: Labelling, data: DataSet, found: Found) -> list[Origins]:
    if data.label_origins is None:
        return labelling.from_files()
    return labelling.over_ingested([data.label_origins[position] for position in found.folder.positions.tolist()])
