"""Starting the flow runs that are due, a few at a time, and noticing those that are killed.

Prefect's own runner would start a new interpreter for each run.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from multiprocessing.connection import wait
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed, Pending, Scheduled

from evenhand.errors import describe
from evenhand.flows.worker import Worker
from evenhand.progress import logger

_SECONDS_BETWEEN_POLLS = 2
# A worker that is never idle is replaced all the same, in case a library leaks memory.
_MOST_RUNS_A_WORKER = 50
_UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


@dataclass
class Dispatcher:
    client: SyncPrefectClient
    flows: dict[UUID, Flow[..., Any]]
    """By deployment."""
    limit: int
    unlimited: Collection[UUID]
    """The deployments whose runs need no slot."""
    start_worker: Callable[[], Worker]
    before_starting: Callable[[], None] = lambda: None
    """It raises an error if no run may start for now."""
    _busy: dict[Worker, FlowRun] = field(default_factory=dict)
    _idle: list[Worker] = field(default_factory=list)
    _unsettled: list[FlowRun] = field(default_factory=list)
    """Runs that no worker has any more, and whose state has yet to be looked at."""

    def poll(self) -> None:
        """Bring Prefect and the workers up to date. If Prefect does not answer, nothing is lost."""
        self._stop_cancelled()
        self._settle(Crashed(message="Its process was killed, or lost this server."))
        self._start_due()
        while self._idle:
            self._idle.pop().dismiss()

    def wait(self) -> None:
        """Until a run ends, or it is time to poll."""
        ready = wait([worker.line for worker in self._busy], _SECONDS_BETWEEN_POLLS)
        for worker in [worker for worker in self._busy if worker.line in ready]:
            self._release(worker, worker.has_survived())

    def kill_workers(self) -> None:
        for worker in [*self._busy]:
            self._release(worker, survives=False)
        while self._idle:
            self._idle.pop().kill()

    def hand_back(self) -> None:
        """Put the runs that were interrupted back in the queue, for the next `serve`."""
        self._settle(Scheduled(message="evenhand serve was stopped."))

    def crash_abandoned(self) -> None:
        """Nothing can be running on a server that has just started, so end what claims to be."""
        for run in self._under_way():
            self._end(run, Crashed(message="evenhand serve or its server was killed."))

    def _start_due(self) -> None:
        # The server gives only the 200 earliest, among which the unlimited would wait their turn.
        for deployments in filter(None, [self.unlimited, self.flows.keys() - self.unlimited]):
            for found in self.client.get_scheduled_flow_runs_for_deployments(
                list(deployments), scheduled_before=datetime.now(UTC)
            ):
                run = FlowRun.model_validate(found.model_dump())
                if self._has_room(run):
                    self._start(run)

    def _start(self, run: FlowRun) -> None:
        self.before_starting()
        self._unsettled.append(run)  # In case the claim's answer is lost, or no process starts.
        if self.client.set_flow_run_state(run.id, Pending()).status == SetStateStatus.ACCEPT:
            worker = self._idle.pop() if self._idle else self.start_worker()
            worker.take(self.flows[UUID(str(run.deployment_id))], run.id)
            self._busy[worker] = run
        self._unsettled.pop()

    def _has_room(self, run: FlowRun) -> bool:
        running = {other.deployment_id for other in self._busy.values()}
        has_slot = run.deployment_id in self.unlimited or (
            len(running.difference(self.unlimited)) < self.limit
        )
        return has_slot and run.deployment_id not in running

    def _release(self, worker: Worker, survives: bool) -> None:
        self._unsettled.append(self._busy.pop(worker))
        if not survives:
            worker.kill()
        elif worker.runs_taken < _MOST_RUNS_A_WORKER:
            self._idle.append(worker)
        else:
            worker.dismiss()

    def _stop_cancelled(self) -> None:
        workers = {run.id: worker for worker, run in self._busy.items()}
        cancelling = {"type": {"any_": ["CANCELLING", "CANCELLED"]}}
        for run in self._find(id={"any_": list(workers)}, state=cancelling) if workers else ():
            self._release(workers[run.id], survives=False)

    def _settle(self, state: State[Any]) -> None:
        """Give `state` to each run that its worker left under way."""
        if not self._unsettled:
            return
        for run in self._under_way(id={"any_": [run.id for run in self._unsettled]}):
            for child in self._under_way(parent_flow_run_id={"any_": [run.id]}):
                self._end(child, Crashed(message=state.message))
            self._end(run, Cancelled() if run.state and run.state.is_cancelling() else state)
        self._unsettled.clear()

    def _end(self, run: FlowRun, state: State[Any]) -> None:
        with suppress(ObjectNotFound):
            self.client.set_flow_run_state(run.id, state.fresh_copy(), force=True)
        flow = self.flows.get(run.deployment_id) if run.deployment_id else None
        if not (flow and state.is_crashed()):
            return
        for hook in flow.on_crashed_hooks:
            try:
                hook(flow, run, state)
            except Exception as error:
                logger.warning(
                    "Nobody could be told that %s broke off. %s", run.name, describe(error)
                )

    def _under_way(self, **conditions: Any) -> list[FlowRun]:
        return self._find(**_UNDER_WAY, **conditions)

    def _find(self, **conditions: Any) -> list[FlowRun]:
        return self.client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(conditions))
