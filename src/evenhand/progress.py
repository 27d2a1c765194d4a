"""Progress, as log records that the command line shows and a program may listen to."""

import logging

logger = logging.getLogger("evenhand")
progress_logger = logging.getLogger("evenhand.progress")


def report_progress(stage: str, done: int = 0, total: int = 1) -> None:
    if total > 1:
        progress_logger.info("%s %d/%d", stage, done, total)
    elif not done:
        progress_logger.info("%s", stage)
