"""Where the decisions come from: a column of labels, a score and a threshold, or a model."""

from collections.abc import Iterator

from evenhand.drafting import clues
from evenhand.drafting.outline import Outline
from evenhand.drafting.questions import Choices, Question, split_names
from evenhand.errors import RefusedError, listing
from evenhand.readers.headers import name_key


def settle_decisions(outline: Outline, choices: Choices) -> Iterator[Question]:
    outline.threshold, outline.scales = choices.threshold, clues.scales(outline.profile)
    trains = bool(choices.features) or not outline.roles.keys() & {"prediction", "score"}
    if "target" not in outline.roles and (choices.target is None or trains):
        text = "Which column holds what really happened?"
        needed = trains and bool(choices.features or outline.scales)
        question = outline.ask_for("target", text, optional=not needed)
        if needed or (choices.target is None and question.candidates):
            yield question
    if trains:
        yield from _settle_model(outline, choices)
    elif score := outline.roles.get("score"):
        if score.kind != "number":
            raise RefusedError(f"Column {score.name!r} does not hold numbers. Try --prediction.")
        if choices.threshold is None and "prediction" not in outline.roles:
            text = f"From which {score.name!r} up is a decision positive? Or answer 'below NUMBER'."
            yield Question("threshold", text)


def _settle_model(outline: Outline, choices: Choices) -> Iterator[Question]:
    profile, scales = outline.profile, {name_key(name): name for name in outline.scales}
    outline.features = [
        scales.get(name_key(name)) or profile.column(name).name
        for name in split_names(choices.features, profile.names)
    ]
    if not outline.features and scales and choices.threshold is None:
        outline.features = list(outline.scales)
        outline.guesses["model.features"] = f"{listing(outline.scales)}, for want of predictions"
    for name in outline.scales.keys() & outline.features:
        scale = outline.scales[name]
        outline.guesses[f"scales.{name}"] = (
            f"{scale.instrument}, with answers from {scale.range[0]} to {scale.range[1]} "
            "that are not yet reversed"
        )
    if outline.features:
        return
    if choices.prediction is None and choices.threshold is None:
        yield outline.ask_for("prediction", "Which column holds the decisions?", optional=True)
    if choices.score is None:
        yield outline.ask_for("score", "Or which holds scores to cut?", optional=True)
    names = tuple(column.name for column in outline.unused)
    yield Question("features", "Or, with neither, which should a model learn from?", names)
