"""Any sequence of operations leaves a collection equal to a plain dict under exact search."""

import itertools
import shutil

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from crosslens import Collection, NotFoundError
from support import all_pages, picture, unit_vectors, write_files

uploads = st.sampled_from(["u0", "u1", "u2"])
files = st.sampled_from(["f0.png", "f1.png", "f2.png"])
ranks = st.integers(0, 3)


def test_collection_equals_a_dict(tmp_path, tiny, tiny_folder):
    vectors = tiny.backbone.encode_pictures([picture(seed) for seed in range(200)])
    query = unit_vectors(1)[0]
    folders = (tmp_path / str(number) for number in itertools.count())

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.collection = Collection(next(folders), model=tiny_folder, create=True)
            self.source = write_files(next(folders), {"keep.png": 0})
            self.on_disk, self.items, self.buried = {"keep.png": 0}, {}, set()
            self.new_seeds = itertools.count(
                10
            )  # Never equal, so that no edit looks like a rename.

        @rule(id=uploads, seed=st.integers(0, 3), rank=ranks)
        def put(self, id, seed, rank):
            self.collection.put(id, image=picture(seed), metadata={"rank": rank})
            self.items[id] = (seed, rank)

        @rule(id=uploads | files, rank=ranks)
        def patch(self, id, rank):
            if id in self.items:
                self.collection.patch(id, {"rank": rank})
                self.items[id] = (self.items[id][0], rank)

        @rule(id=uploads | files)
        def delete(self, id):
            if self.items.pop(id, None):
                self.collection.delete(id)
                self.buried.add(id)
            with pytest.raises(NotFoundError):
                self.collection.get(id)

        @rule(written=st.sets(files), removed=st.sets(files))
        def index(self, written, removed):
            self.on_disk |= {name: next(self.new_seeds) for name in sorted(written)}
            write_files(self.source, self.on_disk)
            for name in removed & set(self.on_disk):
                (self.source / name).unlink()
                del self.on_disk[name]
                self.items.pop(name, None)
            self.collection.index(self.source, prune=True)
            for name in set(self.on_disk) - self.buried:
                self.items[name] = (self.on_disk[name], self.items.get(name, (0, None))[1])

        @rule(how=st.sampled_from(["reopen", "compact", "restore a backup", "lose the index"]))
        def disturb(self, how):
            folder = self.collection.catalogue.folder
            if how == "compact":
                self.collection.compact()
                return
            if how == "restore a backup":
                self.collection.backup(folder := next(folders))
            self.collection.close()
            for file in folder.glob("*.faiss") if how == "lose the index" else ():
                file.unlink()
            self.collection = Collection(folder)

        @invariant()
        def agrees(self):
            listed = {item.id: item.metadata.get("rank") for item in self.collection.items()}
            assert listed == {id: rank for id, (_, rank) in self.items.items()}
            scores = {id: vectors[seed] @ query for id, (seed, _) in self.items.items()}
            found = self.collection.search(vector=query.tolist(), k=20).results
            assert {each.id: each.score for each in found} == pytest.approx(scores, abs=2e-3)
            assert np.all(np.diff([each.score for each in found]) <= 0)
            if any(rank is not None for rank in listed.values()):
                pages = all_pages(
                    self.collection, vector=query.tolist(), k=2, filter={"rank": {"ne": 0}}
                )
                assert list(itertools.chain(*pages)) == [
                    each.id for each in found if listed[each.id] != 0
                ]

        def teardown(self):
            self.collection.close()
            shutil.rmtree(self.collection.catalogue.folder)

    run_state_machine_as_test(Machine, settings=settings(max_examples=25, stateful_step_count=25))
