"""What the exit status means."""

from evenhand.errors import RefusedError

DONE = 0
GATE_SAID_NO = 1
REFUSED = 2
BROKE = 3


def of_gate(passed: bool) -> int:
    return DONE if passed else GATE_SAID_NO


def of_error(error: BaseException) -> int:
    return REFUSED if isinstance(error, RefusedError) else BROKE
