"""Follow a source by scanning it again. Unlike change events, that also works on network shares."""

import logging
import time
from collections.abc import Callable, Iterator

from crosslens.corpus.errors import CrosslensError
from crosslens.index.reports import RunReport

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = 1.0
_PAUSE_PER_SCAN_SECOND = 10


def watch(run: Callable[[], RunReport], last: RunReport) -> Iterator[RunReport]:
    """Run again and again, and yield the reports that say something new."""
    pause, problem = _SHORTEST_PAUSE, ""
    while True:
        time.sleep(pause)
        try:
            report = run()
        # A share may come back, or a table be half saved.
        except (CrosslensError, OSError) as error:
            if str(error) != problem:
                log.warning("%s Still watching.", problem := str(error))
            continue
        if report.says_more_than(last):
            yield report
        scanning = 0 if report.changed_anything else report.seconds
        last, problem, pause = report, "", max(_SHORTEST_PAUSE, _PAUSE_PER_SCAN_SECOND * scanning)
