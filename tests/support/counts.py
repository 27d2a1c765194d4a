"""The policy's steps on a count table, without reading any data."""

from datetime import date

from evenhand.analyses.parity import Parity
from evenhand.pipeline.judging import holes_of, verdicts_of
from evenhand.pipeline.judging import tests_of as all_tests
from evenhand.policy.summaries import BASELINE, Key, Summaries
from evenhand.store.manifest import RunParameters


def summaries(counts):
    return Summaries(Key(BASELINE), {"counts": counts})


def parameters(attributes, policy, today=date(2026, 1, 1), **more):
    return RunParameters(
        attributes=attributes, policy=policy, judged_on=today, **{"prior": 1} | more
    )


def parity_tables(counts, attributes, policy, **more):
    output = Parity().compute(summaries(counts), parameters(attributes, policy, **more))
    return {**output.tables, "tests": output.families[0].tests()}


def judgement_of(counts, attributes, policy, today):
    own, given = {Key(BASELINE): summaries(counts)}, parameters(attributes, policy, today)
    tests = all_tests([parity_tables(counts, attributes, policy)], own, given)
    return verdicts_of(tests, tests, holes_of(own, given), own, given)["judgements"][BASELINE]
