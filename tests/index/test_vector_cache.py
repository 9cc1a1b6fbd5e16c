import numpy as np

from crosslens.corpus.records import Record
from crosslens.index.entries import no_progress
from crosslens.index.vector_cache import encode_records
from support import encoded, picture


def test_a_picture_with_a_recipe_is_made_once_even_if_its_content_is_known(tiny, tmp_path):
    def make():
        made.append(1)
        return encoded(picture(7))

    def vector(recipe):
        [entry] = encode_records(tiny.backbone, [Record("", read=make, hash=recipe)], no_progress)
        return entry.contents[0].vector

    made, recipe = [], bytes(tmp_path) + str(tmp_path.stat().st_ctime_ns).encode()
    plain, first, second = map(vector, (None, recipe, recipe))
    assert len(made) == 2
    np.testing.assert_equal([first, second], [plain, plain])
