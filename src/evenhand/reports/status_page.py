"""One page on where every audit stands."""

from collections.abc import Sequence
from datetime import datetime
from html import escape

from evenhand.monitoring.status import AuditStatus
from evenhand.store.store import Store


def write_status_page(store: Store, statuses: Sequence[AuditStatus], now: datetime) -> str:
    lines = [f"{s.name}: {s.latest and s.latest.verdict} {', '.join(s.problems)}" for s in statuses]
    page = "<pre>" + escape("\n".join([f"{now:%Y-%m-%d %H:%M} UTC", *lines])) + "</pre>"
    return store.write_page("status.html", page.encode())
