"""The audits that one `serve` looks after, as their files come, change and go."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path

from evenhand.audit_file.schema import Audit
from evenhand.audit_file.yaml_file import audit_paths, yaml_files
from evenhand.errors import EvenhandError, RefusedError
from evenhand.monitoring.delivery import send_alerts
from evenhand.monitoring.saved_state import load_state
from evenhand.pipeline.loading import AuditFile, load_audit
from evenhand.pipeline.ownership import claim_name, last_known_owners, load_all, owners_from
from evenhand.store.store import Store

_SECONDS_BETWEEN_LOOKS = 5
# For edits of files outside the served folders, and for alerts of refusals that could not be sent.
_SECONDS_BETWEEN_LOADS = 300


@dataclass
class Fleet:
    """One file that cannot be used does not stop the others."""

    locations: Sequence[Path]
    """Audit files, and folders of them, as absolute paths."""
    store: Store
    on_refusal: Callable[[RefusedError], None]
    audits: dict[Path, Audit] = field(default_factory=dict, repr=False)
    refusals: dict[Path, RefusedError] = field(default_factory=dict)
    _last_usable: dict[Path, Audit] = field(default_factory=dict, repr=False)
    _stamps: object = None
    _next_look: float = 0

    def refresh(self) -> None:
        """Load the files again if they may have changed."""
        now = time.monotonic()
        if now < self._next_look:
            return
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        stamps = now // _SECONDS_BETWEEN_LOADS, list(self._file_stamps())
        if stamps != self._stamps:
            self.load()
            self._stamps = stamps

    def load(self) -> None:
        files, refusals = load_all(self._paths(), load_audit, holders=self.audits)
        for path, file in [*files.items()]:
            try:
                claim_name(self.store, file)
            except RefusedError as taken:
                refusals[path] = taken
                del files[path]
        for path, error in refusals.items():
            if str(error) != str(self.refusals.get(path)):
                self.on_refusal(error)
        may_be_mended = self._stamps is None or self.refusals.keys() - refusals.keys()
        self.audits, self.refusals = {path: f.audit for path, f in files.items()}, refusals
        self._last_usable |= self.audits
        for path, error in refusals.items():
            with suppress(EvenhandError):  # The terminal has it, and the next load tries again.
                report_unusable(self.store, path, error, self._last_usable.get(path))
        for name in self.store.audit_names() if may_be_mended else ():
            with suppress(EvenhandError):
                self._end_refusals(name)

    def _paths(self) -> Iterator[Path]:
        # An edit can leave too little of an audit file to tell it from a contract.
        yield from filter(Path.exists, self._last_usable)
        for location in self.locations:
            try:
                yield from audit_paths(location)
            except RefusedError:  # A folder that empties at once has been lost, not retired.
                if not self._last_usable:
                    raise
                known = [*self.audits, *self.refusals]
                yield from (path for path in known if path.is_relative_to(location))

    def _file_stamps(self) -> Iterator[object]:
        for location in self.locations:
            for path in yaml_files(location) if location.is_dir() else [location]:
                with suppress(OSError):
                    yield path, path.stat().st_ctime_ns, path.stat().st_size

    def _end_refusals(self, name: str) -> None:
        """Of those files that have been mended or removed, also while nothing served them."""
        known = [audit for audit in self._last_usable.values() if audit.name == name]
        for path in load_state(self.store, name).unusable_files:
            is_ours = any(map(path.is_relative_to, self.locations))
            if is_ours and path not in self.refusals:
                owners = known[-1] if known else owners_from({"name": name})
                send_alerts(self.store, owners, methodcaller("note_usable", path))


def load_served(path: str, store: Store) -> AuditFile:
    """Load an audit file that nobody is watching, so that its owners hear if it is refused."""
    try:
        return load_audit(path)
    except RefusedError as error:
        with suppress(EvenhandError):
            report_unusable(store, Path(path), error)
        raise


def report_unusable(
    store: Store, path: Path, error: RefusedError, owners: Audit | None = None
) -> None:
    owners = owners or last_known_owners(store, path)
    send_alerts(store, owners, lambda state: state.note_unusable(path, str(error)))
