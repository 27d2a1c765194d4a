"""Write synthetic_cohort.csv: invented students, in the shape of the pilot study's private data.

Only the head counts come from the study (Pfeifer et al., arXiv:2409.10676). Every answer is a
random draw, and says nothing about real pilots, women or men.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.data_contracts.instruments import INSTRUMENTS

# Whether they are pilots, their sex, how many took part, and how many answered every scale.
COHORT = [
    ("yes", "Female", 15, 9),
    ("yes", "Male", 25, 19),
    ("no", "Female", 22, 14),
    ("no", "Male", 7, 6),
]
SCALES = {"pss": INSTRUMENTS["pss10"], "jss": INSTRUMENTS["jss"], "mfi": INSTRUMENTS["mfi20"]}
PILOTS_EXTRA_STRAIN = 0.5  # in standard deviations
BLANK_SHARE = 0.02


def answers(random, instrument, strain):
    """One person's answers, which rise with their strain unless the item is reversed."""
    numbers = np.arange(1, instrument.items + 1)
    direction = np.where(np.isin(numbers, instrument.reverse), -1, 1)
    leaning = direction * random.normal(strain, 0.6) + random.normal(size=instrument.items)
    middle, width = (instrument.low + instrument.high) / 2, instrument.high - instrument.low
    given = np.clip(np.floor(middle + leaning * width / 6 + 0.5), instrument.low, instrument.high)
    return np.where(random.random(instrument.items) < BLANK_SHARE, np.nan, given)


def student(random, pilot, sex, finished):
    strain = random.normal(PILOTS_EXTRA_STRAIN if pilot == "yes" else 0)
    skipped = None if finished else random.choice(list(SCALES))
    row = {"pilot": pilot, "sex": sex, "age": random.integers(18, 25)}
    for scale, instrument in SCALES.items():
        for number, answer in enumerate(answers(random, instrument, strain), start=1):
            row[f"{scale}{number}"] = np.nan if scale == skipped else answer
    return row


def cohort_csv():
    random = np.random.default_rng(0)
    students = [
        student(random, pilot, sex, finished=place < finishers)
        for pilot, sex, size, finishers in COHORT
        for place in range(size)
    ]
    table = pd.DataFrame(students).iloc[random.permutation(len(students))]
    table.insert(0, "id", [f"synthetic-{number:02}" for number in range(1, len(table) + 1)])
    return table.to_csv(index=False, float_format="%g", lineterminator="\n")


if __name__ == "__main__":
    Path(__file__).with_name("synthetic_cohort.csv").write_text(cohort_csv())
