import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from crosslens.models.towers import Tower


class Doubling(Tower):
    batch_size, streams = 2, 2

    def __init__(self):
        super().__init__()
        self.sizes, self.may_finish = [], threading.Event()

    def encode(self, inputs):
        self.sizes.append(len(inputs))
        assert self.may_finish.wait(10)
        return 2 * np.stack(inputs)

    _encode_now = encode


def test_a_lone_query_starts_at_once_and_later_ones_share_batches():
    tower = Doubling()
    with ThreadPoolExecutor(7) as pool:
        answers = [pool.submit(tower.encode_query, np.array([0]))]
        while not tower.sizes:
            time.sleep(0.001)
        answers += [pool.submit(tower.encode_query, np.array([number])) for number in range(1, 7)]
        while len(tower._waiting) < 6:
            time.sleep(0.001)
        tower.may_finish.set()
    assert [answer.result()[0] for answer in answers] == [0, 2, 4, 6, 8, 10, 12]
    assert tower.sizes == [1, 4, 2]


def test_a_failed_batch_leaves_the_tower_usable():
    tower = Doubling()
    tower.may_finish.set()
    with pytest.raises(TypeError):
        tower.encode_query(np.array([None]))
    assert tower.encode_query(np.array([4])) == 8
