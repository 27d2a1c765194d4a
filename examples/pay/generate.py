"""Write payroll.csv: an invented employer, whose women are paid 7% less for like work."""

from pathlib import Path

import numpy as np
import pandas as pd

PEOPLE, GAP = 6_000, 0.07
FAMILIES = {"Support": 19, "Operations": 23, "Sales": 27, "Finance": 33, "Engineering": 41}
SITES = {"Dayton": 0.95, "Denver": 1.0, "Newark": 1.1}


def payroll(random):
    is_woman = random.random(PEOPLE) < 0.46
    # Women are also more often in the lower-paid families, which the controls account for.
    family = np.array(list(FAMILIES))[random.binomial(len(FAMILIES) - 1, 0.53 - 0.08 * is_woman)]
    grade, site = random.integers(1, 7, PEOPLE), random.choice(list(SITES), PEOPLE)
    tenure = random.gamma(2, 3, PEOPLE).round(1)
    pay = pd.Series(family).map(FAMILIES) * pd.Series(site).map(SITES) * 1.08**grade
    pay *= (1 + 0.008 * tenure) * (1 - GAP * is_woman) * random.lognormal(0, 0.09, PEOPLE)
    return pd.DataFrame(
        {
            "employee_id": np.arange(10_001, 10_001 + PEOPLE),
            "sex": np.where(is_woman, "Female", "Male"),
            "race": random.choice(["White", "Black", "Asian"], PEOPLE, p=[0.62, 0.22, 0.16]),
            "job_title": [f"{name} {level}" for name, level in zip(family, grade, strict=True)],
            "site": site,
            "tenure_years": tenure,
            "hourly_pay": pay.round(2),
        }
    )


if __name__ == "__main__":
    payroll(np.random.default_rng(0)).to_csv(Path(__file__).with_name("payroll.csv"), index=False)
