"""The fairness tree: a few questions that lead to the metric that suits a decision."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evenhand.statistics.metrics import EQUALIZED_ODDS, METRICS


@dataclass(frozen=True)
class Question:
    """Each answer leads to another question, or to a metric's code."""

    key: str
    text: str
    answers: dict[str, "Question | str"]


def _costlier(answers: dict[str, Question | str]) -> Question:
    return Question("costlier", "Which mistakes cost more?", answers)


_CORRECT_DECISIONS = Question(
    "negatives",
    "Is the negative class well defined, or just everything else?",
    {
        "well-defined": _costlier(
            {"false-positives": "sp", "false-negatives": "npvp", "neither": "ap"}
        ),
        "everything-else": _costlier({"false-positives": "prp", "false-negatives": "tprp"}),
    },
)
_ERRORS = _costlier({"false-positives": "fprp", "false-negatives": "fnrp", "neither": "eo"})
TREE = Question(
    "labels",
    "Do you have true labels, and trust them?",
    {
        "no": "pp",
        "yes": Question(
            "focus",
            "What should be equal across groups?",
            {"correct-decisions": _CORRECT_DECISIONS, "errors": _ERRORS},
        ),
    },
)


def choose_metric(answer: Callable[[Question], str]) -> str:
    """Walk the tree. `answer` returns one of a question's answers."""
    node: Question | str = TREE
    while isinstance(node, Question):
        node = node.answers[answer(node)]
    return node


def questions(node: Question = TREE) -> Iterator[Question]:
    yield node
    for branch in node.answers.values():
        if isinstance(branch, Question):
            yield from questions(branch)


def metric_name(code: str) -> str:
    return "equalized odds" if code == EQUALIZED_ODDS else METRICS[code].name


def draw(node: Question = TREE) -> list[str]:
    """The tree as lines of text."""
    lines = [f"{node.text} (--{node.key})"]
    for place, (answer, branch) in enumerate(node.answers.items(), 1):
        fork, stem = ("└─ ", "   ") if place == len(node.answers) else ("├─ ", "│  ")
        below = (
            draw(branch) if isinstance(branch, Question) else [f"{branch}, {metric_name(branch)}"]
        )
        lines += [f"{fork}{answer}: {below[0]}", *(stem + line for line in below[1:])]
    return lines
