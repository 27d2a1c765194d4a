"""Turning what a run found into its folder."""

from dataclasses import replace

from evenhand.pipeline.alerting import raise_alerts
from evenhand.pipeline.examine import Examined
from evenhand.pipeline.result import RunResult, result_of
from evenhand.report.pages import render_reports
from evenhand.store.manifest import MANIFEST, seal, sha256
from evenhand.store.tables import to_parquet


def publish_run(examined: Examined) -> RunResult:
    job, judged = examined.job, examined.judged
    store, name = job.store, job.audit.name
    with store.lock(name):
        result = result_of(examined)
        alerts, publishing = raise_alerts(examined, result.view)
        manifest = result.view.manifest.model_copy(update={"alerts": alerts})
        files = {f"{table}.parquet": to_parquet(frame) for table, frame in result.tables.items()}
        files |= judged.products.files if judged else {}
        files |= render_reports(replace(result.view, manifest=manifest))
        outputs = {file: sha256(content) for file, content in sorted(files.items())}
        files[MANIFEST] = seal(manifest.model_copy(update={"outputs": outputs}))
        with publishing:
            folder = store.publish(name, manifest.run_id, files)
    return RunResult(replace(result.view, manifest=folder.manifest), result.tables, folder)
