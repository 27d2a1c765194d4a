"""Great Expectations as a guest: nothing that it says gets out, and the host's settings stay."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any

import pandas as pd

from evenhand.errors import RefusedError, suggestion

Run = Callable[[Any, pd.DataFrame], Any]
"""Gives an expectation's result on a frame, or None if it could not be run."""

_RESULT_FORMAT = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
}
# Its current context is a global, and threads that share one miscount.
_ONE_AT_A_TIME = Lock()


@contextmanager
def silenced() -> Iterator[None]:
    """Its log lines and warnings quote the data, and importing it diverts the host's warnings."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logger = logging.getLogger("great_expectations")
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        before, show_warning = (logger.handlers, logger.propagate), warnings.showwarning
        logger.handlers, logger.propagate = [logging.NullHandler()], False
        try:
            yield
        finally:
            logger.handlers, logger.propagate = before
            if warnings.showwarning is not show_warning:
                logging.captureWarnings(False)


@contextmanager
def running() -> Iterator[Run]:
    with silenced():
        import great_expectations as gx
        from great_expectations.data_context.data_context.context_factory import project_manager
        from great_expectations.exceptions.exceptions import DataContextRequiredError

        try:
            hosts = project_manager.get_current_project()
        except DataContextRequiredError:
            hosts = None
        try:
            context: Any = gx.get_context(mode="ephemeral")
            context.variables.progress_bars = {"globally": False}
            asset = context.data_sources.add_pandas("audit").add_dataframe_asset("rows")
            yield partial(_run, asset.add_batch_definition_whole_dataframe("all"))
        finally:
            project_manager.set_project(hosts)


def build(name: str, kwargs: Mapping[str, Any]) -> Any:
    """The expectation, or a refusal if there is none of that name or with those arguments."""
    from great_expectations.expectations import registry

    known = registry.list_registered_expectation_implementations()
    if name not in known:
        raise RefusedError(
            f"The contract has an unknown expectation {name!r}. {suggestion(name, known)}"
        )
    try:
        return registry.get_expectation_impl(name)(**kwargs)
    except Exception as error:
        reason = " ".join(str(error).split())
        raise RefusedError(f"The contract's {name} has wrong `kwargs`: {reason}") from None


def _run(definition: Any, expectation: Any, frame: pd.DataFrame) -> Any:
    batch = definition.get_batch({"dataframe": frame})
    try:
        result = batch.validate(expectation, result_format=_RESULT_FORMAT)
    except Exception:  # Its text may quote cells.
        return None
    # A metric that fails leaves an entry of its own in place of the usual flag.
    raised = result.exception_info and result.exception_info.get("raised_exception", True)
    return None if raised else result
