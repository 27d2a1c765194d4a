"""How often the drift checks cry wolf, and how soon they catch a real fall in parity.

Every year starts with no history, so its first nights test the short histories too. The years run
side by side through the functions that `detect_drift` calls; delays come from it directly.
"""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from evenhand.analyses.drift.tables import (
    PARITY_ALPHA,
    RATE_ALPHA,
    SHARES_ALPHA,
    VOLUME_ALPHA,
    detect_drift,
)
from evenhand.policy.attributes import Attribute
from evenhand.policy.settings import Policy
from evenhand.statistics.pairs import Pairs
from evenhand.statistics.shifts import find_shifts
from evenhand.statistics.splits import (
    parity_split,
    rate_split,
    share_split,
    shares,
    volume_split,
)

HISTORY_DAYS = 128
LONGEST_WAIT = 40


@dataclass(frozen=True)
class World:
    groups: int = 6
    rows: int = 1_000
    rate: float = 0.3
    wander: float = 0
    """The standard deviation of each group's daily log odds, and of its log rows."""
    memory: float = 0
    """The correlation of one day's wander with the next's."""
    weekend: float = 1


STEADY = {
    "binomial noise": World(),
    "rates and rows wander by 5%": World(wander=0.05),
    "wander by 20%": World(wander=0.2),
    "wander by 10%, half of it carried over": World(wander=0.1, memory=0.5),
    "wander by 10%, weekends at a tenth": World(wander=0.1, weekend=0.1),
    "20 rows a group, rate 5%": World(rows=20, rate=0.05),
}


def simulate(world, years, days, rng, parity=1.0):
    """Selected and all people, by year, group and day. `parity` scales the last group's rate."""
    noise = rng.normal(size=(2, years, world.groups, days))
    for day in range(1, days):
        fresh = np.sqrt(1 - world.memory**2) * noise[..., day]
        noise[..., day] = world.memory * noise[..., day - 1] + fresh
    rhythm = np.where(np.arange(days) % 7 >= 5, world.weekend, 1)
    n = rng.poisson(world.rows * rhythm * np.exp(world.wander * noise[0]))
    rates = expit(logit(world.rate) + world.wander * noise[1])
    rates[:, -1] *= parity
    return rng.binomial(n, rates).astype(float), n.astype(float)


def false_alarms(world, years, rng):
    """The shares of years with any alarm about parity, and with any alarm at all."""
    x, n = simulate(world, years, 365, rng)
    rows = n.sum(axis=1, keepdims=True)
    parities = by_series(Pairs.of(x[:, 1:], n[:, 1:], x[:, :1], n[:, :1]))
    mix = by_series(shares(n, rows))
    selected = shares(x.sum(axis=1), rows[:, 0])
    alarms = np.zeros((4, years), dtype=bool)
    for night in range(1, 366):
        kept = slice(max(night - HISTORY_DAYS, 0), night)
        ages = np.arange(night - kept.start)[::-1]
        checks = [
            (parities, parity_split, PARITY_ALPHA / (world.groups - 1)),
            (selected, rate_split, RATE_ALPHA),
            (mix, share_split, SHARES_ALPHA / (world.groups + 1)),
            (rows[:, 0], volume_split, VOLUME_ALPHA),
        ]
        for raised, (series, contrast, alpha) in zip(alarms, checks, strict=True):
            drifted = find_shifts(series[:, kept], contrast, ages, alpha).drifted
            raised |= drifted.reshape(years, -1).any(axis=1)
    return alarms[0].mean(), alarms.any(axis=0).mean()


def by_series(pairs):
    return Pairs(*(count.reshape(-1, 365) for count in (pairs.x, pairs.n, pairs.x0, pairs.n0)))


def count_table(x, n):
    predicted, group, day = np.indices((2, *n.shape)).reshape(3, -1)
    table = pd.DataFrame({"model": "baseline", "team": group.astype(str), "stratum": None})
    table["day"] = [date(2026, 1, 5) + timedelta(int(offset)) for offset in day]
    table["actual"] = pd.array([None] * len(day), dtype="boolean")
    return table.assign(predicted=predicted == 1, n=np.ravel([n - x, x]).astype(int)).query("n > 0")


def nights_to_catch(world, history, parity, rng):
    changed = np.arange(history + LONGEST_WAIT) >= history
    x, n = simulate(world, 1, len(changed), rng, np.where(changed, parity, 1))
    table = count_table(x[0], n[0])
    days = sorted(set(table["day"]))
    for night, tonight in enumerate(days[history:], 1):
        kept = table[table["day"].between(tonight - timedelta(HISTORY_DAYS - 1), tonight)]
        checks = detect_drift(kept, [Attribute("team", ("team",), "0")], Policy())
        if checks.query(f"kind == 'parity' and group == '{world.groups - 1}'")["drifted"].any():
            return night
    return LONGEST_WAIT + 1


def report_false_alarms(years):
    rng = np.random.default_rng(0)
    for name, world in STEADY.items():
        batches = [false_alarms(world, 50, rng) for _ in range(years // 50)]
        parity, anything = np.mean(batches, axis=0)
        print(
            f"{name}: alarms in {anything:.1%} of {years} years ({parity:.1%} parity)", flush=True
        )


def report_delays(falls):
    rng = np.random.default_rng(0)
    for groups, history, parity in [
        *((groups, history, 0.75) for groups in (6, 41) for history in (60, 127)),
        (6, 14, 0.75),
        (6, 127, 0.9),
    ]:
        world = World(groups=groups)
        nights = np.array([nights_to_catch(world, history, parity, rng) for _ in range(falls)])
        print(
            f"fall to {parity}, {groups - 1} tests, {history} days of history: median "
            f"{np.median(nights):g} nights, {np.mean(nights <= 2):.0%} within 2",
            flush=True,
        )


def main():
    report_false_alarms(years=400)
    report_delays(falls=200)


if __name__ == "__main__":
    main()
