"""Walk the fairness tree to the metric that suits a decision."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from evenhand.cli import exit_codes
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError, listing
from evenhand.statistics.metrics import EQUALIZED_ODDS, METRICS, expand_metric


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


def add_arguments(parser: ArgumentParser) -> None:
    for key, text in {question.key: question.text for question in questions()}.items():
        answers = (answer for q in questions() if q.key == key for answer in q.answers)
        parser.add_argument(f"--{key}", choices=list(dict.fromkeys(answers)), help=text)
    parser.add_argument("--tree", action="store_true", help="draw the whole tree instead")


def execute(arguments: Namespace) -> int:
    if arguments.tree:
        print_json({"tree": draw()}) if arguments.json else print("\n".join(draw()))
        return exit_codes.DONE
    answers: dict[str, str] = {}

    def answer(question: Question) -> str:
        given = getattr(arguments, question.key) or _ask(question)
        if given not in question.answers:
            raise RefusedError(f"Here --{question.key} must be one of {listing(question.answers)}.")
        return answers.setdefault(question.key, given)

    metric = choose_metric(answer)
    if arguments.json:
        print_json({"metric": metric, "name": metric_name(metric), "answers": answers})
    else:
        flags = ", and again with ".join(f"--metric {code}" for code in expand_metric(metric))
        print(f"{metric}: {metric_name(metric)}")
        print(f"  In an audit file:   policy: {{metrics: [{metric}]}}")
        print(f"  For a single test:  evenhand test with {flags}")
    return exit_codes.DONE


def _ask(question: Question) -> str:
    """Ask on stderr until a reply is an answer, or its number."""
    numbered = {str(number): answer for number, answer in enumerate(question.answers, 1)}
    menu = "".join(f"\n  {number}. {answer}" for number, answer in numbered.items())
    while True:
        print(f"{question.text}{menu}\n> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(file=sys.stderr)
            raise RefusedError(
                f"No answer was given. Pass --{question.key} as one of {listing(question.answers)}."
            )
        reply = "-".join(line.casefold().split())
        if (reply := numbered.get(reply, reply)) in question.answers:
            return reply
