"""evenhand expects a run on just the days on which Prefect starts one."""

import asyncio
import random
from datetime import UTC, datetime
from itertools import islice

import pytest
from prefect.server.schemas.schedules import CronSchedule

from evenhand.audit_file.schedule import Schedule
from evenhand.errors import RefusedError
from evenhand.settings import parse_settings

TERMS = [
    ["0", "*/20", "5/15", "7-7", "0,30", "10-40/7", "59/2"],
    ["2", "*", "*/5", "3/6", "22-23", "1,*", "23/2"],
    ["*", "*", "*", "*/2", "1/2", "L", "LW", "1,L", "1-31", "15", "31", "3-3", "*/1", "31/2"],
    ["*", "*", "*", "*/3", "2/3", "jan-jun", "12", "12/2", "mar-3"],
    [
        *("*", "*", "*", "1-5", "1/2", "7/2", "*/2", "5L", "5#2", "1,5#2", "7", "0-7/2", "0-6"),
        *("sun", "mon-fri", "3-3", "5-7", "1-7/2", "7#1", "0-7", "2-7/5", "fri#5", "sun-7"),
    ],
]


def schedule(cron):
    return parse_settings(Schedule, {"cron": cron}, "The schedule")


@pytest.mark.parametrize("cron", ["0 2 */2 * 1-5", "0 2 * * 1/2", "0 2 LW * *", "0 2 * * 5L"])
def test_a_line_with_two_readings_is_refused(cron):
    with pytest.raises(RefusedError, match="different ways"):
        schedule(cron)


def test_prefect_reads_every_other_line_alike():
    chance, start, accepted = random.Random(0), datetime(2026, 1, 1, 0, 0, 30, tzinfo=UTC), 0
    for _ in range(400):
        time = [chance.choice(terms) if chance.random() < 0.2 else terms[0] for terms in TERMS[:2]]
        cron = " ".join([*time, *map(chance.choice, TERMS[2:])])
        try:
            ours = list(islice(schedule(cron).times_after(start), 12))
        except RefusedError:
            continue
        accepted += 1
        assert asyncio.run(CronSchedule(cron=cron).get_dates(12, start)) == ours, cron
    assert accepted > 60
