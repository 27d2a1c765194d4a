"""The formats of stored rules and models, and what earlier ones held, in today's terms."""

from typing import Any

from evenhand.errors import RefusedError

RULE_FORMAT = 2
MODEL_FORMAT = 3


def upgraded_rule(stored: Any) -> Any:
    """A rule's fields. One of format 1 has no `score_range`, so it takes scores on any scale.

    Args:
        stored: What the rule's JSON holds. What is no rule is left for validation to explain.
    """
    if isinstance(stored, dict) and _format_of(stored, "rule", RULE_FORMAT) == 1:
        return stored | {"format_version": RULE_FORMAT}
    return stored


def upgraded_model(stored: dict[str, Any]) -> dict[str, Any]:
    """A model's fields. One of format 1 cuts at a half, and recorded no scores to be held to.

    Before format 3, none took a frame.

    Args:
        stored: What the model's skops file holds.
    """
    if _format_of(stored, "model", MODEL_FORMAT) == 1:
        stored = {"threshold": 0.5, "probe_scores": [], **stored}
    return {"frame": [], **stored, "format_version": MODEL_FORMAT}


def _format_of(stored: dict[str, Any], kind: str, newest: int) -> Any:
    version = stored.get("format_version")
    if isinstance(version, int) and version > newest:
        raise RefusedError(
            f"The {kind} has format {version}, and this evenhand reads up to {newest}. "
            "Upgrade evenhand."
        )
    return version
