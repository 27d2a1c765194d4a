"""Drift allows for repeated people and for weights."""

import numpy as np
import pandas as pd

from support.nights import day


def days_of_people(copies):
    """Ten alike days of 200 people a group, and then one on which fewer women are hired."""
    days = [
        pd.DataFrame({"sex": sex, "hired": np.where(np.arange(200) < hired, "yes", "no")}).assign(
            day=day(number), id=[f"{number} {sex} {n}" for n in range(200)]
        )
        for number in range(1, 12)
        for sex, hired in (("Male", 100), ("Female", 85 if number == 11 else 100))
    ]
    return pd.concat(days * copies)


def parity_check(nights, rows, **columns):
    columns = {"prediction": "hired", "time": "day", **columns}
    nights.publish(10, rows, data="all.csv", columns=columns, window="10d")
    return nights.publish(11, window="1d").table("drift").query("kind == 'parity'").iloc[0]


def test_copies_of_a_days_people_raise_no_alarm(nights):
    assert not parity_check(nights, days_of_people(30), id="id").drifted
    assert parity_check(nights.__class__(nights.folder / "rows"), days_of_people(30)).drifted


def test_a_shift_that_only_the_weights_show_is_found(nights):
    rows = days_of_people(1)
    rows["w"] = np.where(
        (rows.day == day(11)) & (rows.sex == "Female") & (rows.hired == "no"), 9, 1
    )
    found = parity_check(nights, rows, weight="w")
    assert (found.drifted, round(found.after, 2)) == (True, round(85 / (85 + 9 * 115) / 0.5, 2))
    assert "0.15" in found.reason
