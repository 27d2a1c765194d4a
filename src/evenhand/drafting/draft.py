"""Drafting an audit file and a contract, checking them, and writing them."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath

from evenhand.audit_file.contract import Contract
from evenhand.audit_file.schema import Audit
from evenhand.audit_file.secrets import expand_variables
from evenhand.audit_file.yaml_file import parse_yaml
from evenhand.drafting import clues
from evenhand.drafting.decisions import draft_amount, draft_decisions, draft_positive, draft_score
from evenhand.drafting.designs import draft_pair, draft_stages
from evenhand.drafting.groups import draft_groups
from evenhand.drafting.outline import Choices, Outline, Question, assign_roles, draft_factors
from evenhand.drafting.profile import Profile
from evenhand.drafting.texts import (
    AUDIT_FILE,
    CONTRACT_FILE,
    audit_text,
    contract_text,
    labelled_columns,
)
from evenhand.errors import RefusedError, listing
from evenhand.readers.options import DEFAULT_OPTIONS, ReadOptions
from evenhand.settings import parse_settings
from evenhand.urls import without_credentials

DATA_VARIABLE = "EVENHAND_DATA"

Ask = Callable[[Question, str], str]
"""Gets a question and what was wrong with the last answer, and returns what the user typed."""


def write_draft(
    data: str,
    folder: Path,
    choices: Choices,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    force: bool = False,
    ask: Ask | None = None,
) -> Outline:
    """Write audit.yaml and contract.yaml in `folder`. Without `ask`, open questions are refused."""
    for path in folder / AUDIT_FILE, folder / CONTRACT_FILE:
        if os.path.lexists(path) and not force:
            raise RefusedError(f"{path} exists. Choose another --out, or replace it with --force.")
    profile = Profile(expand_variables(data)[0], options)
    outline = _interview(profile, choices, ask)
    location = _location(data, folder)
    texts = {
        AUDIT_FILE: audit_text(outline, options, location),
        CONTRACT_FILE: contract_text(outline),
    }
    _check(texts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise RefusedError(f"Cannot write in {folder}: {error.strerror}. Try --out.") from None
    outline.notes += _notes(outline, location)
    return outline


def _outline(profile: Profile, choices: Choices) -> Outline | list[Question]:
    """The whole outline, or else all that only the user can say."""
    if profile.may_lack_header and not (choices.protected or clues.shows_header(profile.sampled)):
        raise RefusedError(
            "The columns' names look like a person's values, so they are not listed. If the file "
            "has no header, give --header; if they are names, name the groups with --protected."
        )
    stem = PurePath(without_credentials(profile.data)).name.split(".")[0]
    name = choices.name or re.sub(r"[^\w -]+", "", stem).strip(" -")[:100] or "audit"
    outline = Outline(profile, name)
    assign_roles(outline, choices)
    draft_stages(outline, choices)
    decisions = [draft_amount] if "amount" in outline.roles else [draft_decisions, draft_positive]
    steps = draft_groups, *decisions
    if questions := [question for step in steps for question in step(outline, choices)]:
        return questions
    draft_score(outline, choices)
    draft_pair(outline, choices)
    draft_factors(outline, choices)
    return outline


def _interview(profile: Profile, choices: Choices, ask: Ask | None) -> Outline:
    """Ask one question at a time, and ask it again if the answer does not fit the data."""
    state, complaint = _outline(profile, choices), ""
    while isinstance(state, list):
        if not (ask or all(question.optional for question in state)):
            heading = "The data does not say everything. Answer with flags:"
            lines = [f"--{q.flag}{' (optional)' if q.optional else ''}: {q}" for q in state]
            raise RefusedError("\n  ".join([heading, *lines]))
        answer = ask(state[0], complaint) if ask else ""
        try:
            answered = choices.answered(state[0].flag, answer, profile.names)
            state, choices, complaint = _outline(profile, answered), answered, ""
        except RefusedError as error:
            if not ask:
                raise
            complaint = str(error)
    return state


def _location(data: str, folder: Path) -> str:
    """The data as the audit file names it: relative to that file, and with no credentials."""
    if "${" in data or data.startswith("~") or Path(data).is_absolute():
        return data
    if data.startswith("sqlite:///"):
        return _location(data.removeprefix("sqlite:///"), folder)
    if "://" in data:
        return data if without_credentials(data) == data else f"${{{DATA_VARIABLE}}}"
    return Path(os.path.relpath(data, folder.resolve())).as_posix()


def _check(texts: dict[str, str]) -> None:
    """Load both drafts as a run would, before either is written where the user sees it."""
    audit, contract = (parse_yaml(text.encode(), Path(name)) for name, text in texts.items())
    if "${" in str({**audit, "data": "", "query": ""}):
        raise RefusedError(
            "A column or label holds ${...}, which an audit file would read from the "
            "environment. Rename it in the data."
        )
    kind = Audit
    if audit.keys() - Audit.model_fields.keys():  # Loading the analyses would double init's time.
        from evenhand.pipeline.analyses import audit_model

        kind = audit_model()
    parse_settings(kind, audit, "These choices")
    parse_settings(Contract, contract, "These choices")


def _notes(outline: Outline, location: str) -> list[str]:
    notes = []
    if outline.positive and not outline.positive_is:
        notes.append(
            f"Is {listing(outline.positive)} good or bad for the person? Until you set "
            "`positive_is`, or give --positive-is, reports cannot say who is harmed."
        )
    if outline.positive and "target" not in outline.roles:
        notes.append("There is no --target, so selection rates alone will be tested.")
    notes += [
        f"Column {column.name!r} has values that fewer than five people share. The drafts do not "
        "name them, so the contract warns of their rows until you list them."
        for column in labelled_columns(outline)
        if set(column.outcomes) - {*outline.shared(column), *outline.positive}
    ]
    if DATA_VARIABLE in location:
        notes.append(
            f"The URL holds credentials, so it is not written. Export it as {DATA_VARIABLE}."
        )
    return notes
