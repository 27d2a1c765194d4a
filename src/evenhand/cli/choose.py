"""Walk the fairness tree to the metric that suits a decision."""

import sys
from argparse import ArgumentParser, Namespace

from evenhand.cli import exit_codes
from evenhand.cli.output import print_json
from evenhand.errors import RefusedError, listing
from evenhand.fairness_test.tree import Question, choose_metric, draw, metric_name, questions
from evenhand.statistics.metrics import expand_metric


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
