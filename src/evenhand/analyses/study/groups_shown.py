"""The groups whose own figures a study's report may give."""

from evenhand.report.view import View


def groups_shown(view: View) -> dict[str, int]:
    """Each group's held-out people, largest first.

    If one group is small, the others would give it away, so none is shown.
    """
    people = {row.group: row.people for row in view.rows("changes")}
    if any(0 < size < view.manifest.mask_below for size in people.values()):
        return {}
    named = [(group, size) for group, size in people.items() if group is not None]
    return dict(sorted(named, key=lambda item: -item[1]))
