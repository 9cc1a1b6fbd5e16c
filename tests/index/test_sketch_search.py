import numpy as np

from crosslens.models.statistics import damping, neighbour_residuals
from support import all_pages, ids, unit_vectors, write_embeddings

SKETCH = [[[0, 9, 9, 0], [0, 0, 9, 5]]]


def test_expansion_keeps_the_first_ten_and_pages_through_the_rest_once(collection, source):
    collection.index(write_embeddings(source, unit_vectors(300, clusters=15)))
    plain, whole = (collection.search(sketch=SKETCH, k=300, expand=each) for each in (False, True))
    assert ids(whole)[:10] == ids(plain)[:10] and ids(whole)[10:] != ids(plain)[10:]
    assert np.all(np.diff([result.score for result in whole.results]) <= 0)
    assert [name for page in all_pages(collection, sketch=SKETCH, k=7) for name in page] == ids(
        whole
    )


def test_damping_quietens_what_differs_between_neighbours():
    random = np.random.default_rng(0)
    vectors = np.repeat(np.eye(16)[:8], 30, axis=0) + random.normal(0, 0.01, (240, 16))
    vectors[:, 15] = random.choice([-0.05, 0.05], 240) + random.normal(0, 0.2, 240)
    kept = damping(neighbour_residuals(vectors.astype(np.float32)), 3).diagonal()
    assert kept[15] < 0.4 and kept[:8].min() > 0.9
