"""Whatever happens to the inputs and to the store, it answers as a fresh sweep of a simple model's inputs would."""

import itertools
import os
import shutil
import warnings
from contextlib import suppress
from functools import cache, partial

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import gpu_topsig as ts
from tests.support.sweeping import blob, kill_at, rename_frames, sweep_here, write_folders

pytestmark = pytest.mark.slow

HISTORIES = int(os.environ.get("TOPSIG_HISTORIES", "2"))
STEPS = 20 if "TOPSIG_HISTORIES" in os.environ else 10

PEOPLE = ("anna", "ben", "carl")
people = st.sampled_from(PEOPLE)
paths = st.sampled_from([f"first/{person}/{take}" for person in PEOPLE for take in (1, 2)])
kills = st.none() | st.integers(0, 150)  # how many files are changed before the command is killed
# Dora stays, so that there is always something to find. The second folder has one of her walks, and another.
FIRST = {"first/dora/1": 0, "first/dora/2": 1, "first/anna/1": 2, "first/anna/2": 3, "first/ben/1": 4}
SECOND = {"second/dora/1": 0, "second/dora/2": 5}


@cache
def signature_of(seed):
    return ts.signatures([ts.align(blob(seed), height=14)], windows=4)[0].astype(int).tobytes()


def answers(dataset):
    """By id, what a dataset says of the sequences that recognition uses."""
    dataset = dataset[["signature", "status", "vanished"]].load(scheduler="synchronous")
    used = dataset.isel(sequence=(dataset["status"] == "ok").values & ~dataset["vanished"].values)
    labels = [used[name].values for name in ("subject", "team")]
    rows = zip(used["sequence"].values, *labels, used["signature"].values, strict=True)
    return {id: (subject, team, signature.astype(int).tobytes()) for id, subject, team, signature in rows}


class Histories(RuleBasedStateMachine):
    """The model knows each walk by the seed that it was drawn from, and by its path below the folder `home`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.numbers = itertools.count(10)
        self.walks = dict(FIRST)  # those on the disk
        self.swept = {}  # each walk's seed and team, as of the last run over it
        self.erased = set()
        self.is_widened = False
        self.deleted = []
        self.backup = self.reader = None

        self.home = write_folders(folder / "home", FIRST)
        self.store, self.masks = folder / "store.zarr", folder / "masks.zarr"
        self.teams = {"own": {"dora/1": "red"}, "named": {"dora/2": "blue"}}
        self.write_tables()
        self.sweep("first", labels=folder / "named.csv")
        self.ingest()

    def new_path(self):
        return self.folder / f"{next(self.numbers)}"

    def write_tables(self):
        for name, path in (("own", self.home / "first/labels.csv"), ("named", self.folder / "named.csv")):
            path.write_text("sequence,team\n" + "".join(f"{id},{team}\n" for id, team in self.teams[name].items()))

    def ingest(self):
        ts.ingest(self.home / "first", self.masks, pattern="{subject}/{take}", progress=False)

    def sweep(self, below, through=None, kill=None, **options):
        """Run over a folder below `home`, or `through` what stands for it, and tell the model."""
        run = partial(sweep_here, through or self.home / below, self.store, **options)
        if kill is not None:
            kill_at(kill, run)
        run()
        teams = {f"first/{id}": team for id, team in (self.teams["own"] | self.teams["named"]).items()}
        self.swept = {path: walk for path, walk in self.swept.items() if not path.startswith(below)} | {
            path: (seed, teams.get(path, ""))
            for path, seed in self.walks.items()
            if path.startswith(below) and seed not in self.erased
        }

    def sweep_all(self):
        for source in [""] if self.is_widened else sorted({path.partition("/")[0] for path in self.walks}):
            self.sweep(source)

    def expected(self):
        above = "" if self.is_widened else "first/"
        swept = self.swept.items()
        return {
            path.removeprefix(above): (path.split("/")[1], team, signature_of(seed)) for path, (seed, team) in swept
        }

    # What happens to the inputs

    @rule(path=paths)
    def add_or_edit(self, path):
        self.walks[path] = next(self.numbers)
        write_folders(self.home, {path: self.walks[path]})

    @rule(path=paths, leave_folder=st.booleans())
    def delete(self, path, leave_folder):
        if path in self.walks:
            self.deleted.append(self.walks.pop(path))
        shutil.rmtree(self.home / path, ignore_errors=True)
        if leave_folder:
            (self.home / path).mkdir(parents=True)

    @rule(path=paths)
    def restore(self, path):
        if self.deleted:
            self.walks[path] = self.deleted.pop()
            write_folders(self.home, {path: self.walks[path]})

    @rule(first=paths, second=paths)
    def swap_or_rename(self, first, second):
        moving = {new: self.walks.pop(old) for old, new in {first: second, second: first}.items() if old in self.walks}
        for path in (first, second):
            shutil.rmtree(self.home / path, ignore_errors=True)
        self.walks |= moving
        write_folders(self.home, moving)

    @rule(person=people)
    def rename_someones_frames(self, person):
        rename_frames(self.home / "first" / person)

    @rule(table=st.sampled_from(["own", "named"]), path=paths, team=st.sampled_from(["", "green", "gold"]))
    def edit_labels(self, table, path, team):
        id = path.removeprefix("first/")
        self.teams[table].pop(id, None)
        self.teams[table] |= {id: team} if team else {}
        self.write_tables()

    @rule()
    def move_everything(self):
        self.sweep_all()
        self.ingest()
        self.home = self.home.rename(self.new_path())
        self.ingest()
        self.sweep_all()

    # What is done to the store

    @rule(route=st.sampled_from(["files", "masks", "a part"]), kill=kills)
    def run(self, route, kill):
        if route == "masks":
            self.ingest()
        self.sweep("first/dora" if route == "a part" else "first", self.masks if route == "masks" else None, kill)

    @rule(person=people, kill=kills)
    def add(self, person, kill):
        seed = next(self.numbers)
        added = SECOND | {f"second/{person}/{seed}": seed}
        self.walks |= added
        write_folders(self.home, added)
        self.sweep("second", kill=kill, add=True)

    @rule(kill=kills)
    def widen(self, kill):
        self.is_widened = True
        self.sweep("", kill=kill)

    @rule(merged=st.booleans())
    def bring_in_a_copy(self, merged):
        self.sweep_all()
        copy = shutil.copytree(self.home / ("" if self.is_widened else "first"), self.new_path() / "copy")
        if merged:
            sweep_here(copy, other := self.new_path())
            ts.merge([self.store, other], merged := self.new_path())
            self.store = merged
        else:
            sweep_here(copy, self.store, add=True)
        assert answers(ts.open_store(self.store).dataset()).keys() == self.expected().keys()
        self.sweep_all()

    @rule(person=people, kill=kills)
    def erase(self, person, kill):
        self.sweep_all()
        self.backup = shutil.copytree(self.store, self.new_path())
        theirs = {path for path in self.swept if path.split("/")[1] == person}
        if not theirs:
            return
        remove = partial(ts.remove, self.store, {"subject": person, "vanished": False}, yes=True)
        if kill is not None and kill_at(kill, remove) and kill > 0:
            self.sweep("first/dora")  # any run finishes it
        else:
            remove()
        self.erased |= {self.swept.pop(path)[0] for path in theirs}

    @rule(kill=kills)
    def split_and_merge(self, kill):
        parts = [self.new_path(), self.new_path()]
        ts.merge([self.store], parts[0], where={"take": "1"})
        ts.merge([self.store], parts[1], where={"take": {"except": "1"}})
        self.store = self.new_path()
        merge = partial(ts.merge, parts, self.store)
        if kill is not None:
            kill_at(kill, merge)
        with suppress(ts.TopsigError):  # it is refused if the first got far enough
            merge()

    @rule(backup_first=st.booleans())
    def merge_with_the_backup(self, backup_first):
        """That may be refused, or keep the backup's own rows and ids. But it brings nobody back."""
        if self.backup:
            with suppress(ts.TopsigError):
                ts.merge([self.backup, self.store][:: 1 if backup_first else -1], merged := self.new_path())
                self.assert_nobody_is_back(merged)

    @rule()
    def open_a_reader(self):
        opened = ts.open_store(self.store)
        self.reader = opened, opened.dataset(), self.expected(), self.store

    # The promises

    def assert_nobody_is_back(self, store):
        stored = ts.open_store(store).dataset()["signature"].compute(scheduler="synchronous").values.astype(int)
        assert not {row.tobytes() for row in stored} & set(map(signature_of, self.erased))

    @invariant()
    def answers_as_the_model_does(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "An erasure")
            assert answers(ts.open_store(self.store).dataset()) == self.expected()
        self.assert_nobody_is_back(self.store)

    @invariant()
    def an_old_reader_is_right_or_refuses(self):
        if self.reader is None:
            return
        opened, lazy, then, location = self.reader
        with suppress(ts.TopsigError):
            assert answers(lazy.copy()) == then
        with suppress(ts.TopsigError):
            if location == self.store:
                assert answers(opened.dataset()).items() <= self.expected().items()

    def teardown(self):
        self.sweep_all()
        self.answers_as_the_model_does()


@pytest.mark.filterwarnings("ignore:.*(name no sequence|lie where erased ones did)")
def test_after_any_history_a_store_answers_as_a_fresh_sweep(tmp_path_factory):
    budget = settings(
        max_examples=HISTORIES,
        stateful_step_count=STEPS,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Histories(tmp_path_factory.mktemp("history")), settings=budget, _min_steps=STEPS)
