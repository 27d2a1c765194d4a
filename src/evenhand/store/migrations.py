"""What earlier formats stored, in today's terms."""

from typing import Any


def manifest_from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Its runs counted each row as a person, and were judged by the rule of their time."""
    upgraded = stored | {"rows": {**stored["rows"], "people": stored["rows"]["audited"]}}
    if basis := stored.get("basis"):
        audit, outputs = stored["audit"], stored.get("outputs", {})
        least = basis["impact_leave_out_below"]
        analyses = {
            "parity": {},
            "study": {} if audit["scales"] or audit["model"] or audit["mitigation"] else None,
            "impact": None if least is None else {"impact_table": {"leave_out_below": least}},
            "strata": {"strata": audit["strata"]} if basis["stratified"] else None,
            "drift": {} if "drift.parquet" in outputs else None,
        }
        upgraded["basis"] = basis | {
            "format_version": 1,
            "policy": basis["policy"] | {"compare": "privileged", "fail_when": "shown"},
            "mask_below": stored["mask_below"],
            "analyses": {name: keys for name, keys in analyses.items() if keys is not None},
        }
    return upgraded
