"""A run's report, from its manifest and tables alone."""

from collections.abc import Mapping
from html import escape

import pandas as pd

from evenhand.store.manifest import Manifest


def render_reports(manifest: Manifest, tables: Mapping[str, pd.DataFrame]) -> dict[str, bytes]:
    lines = [f"{manifest.name}: {manifest.verdict or manifest.status}", manifest.refusal or ""]
    lines += [reason for one in manifest.judgements.values() for reason in one.reasons]
    page = "<pre>" + escape("\n".join([manifest.description or "", *lines])) + "</pre>"
    return {"report.html": page.encode(), "report.md": page.encode()}
