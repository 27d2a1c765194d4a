"""The search for a group-blind model on Adult, against fairlearn's `ExponentiatedGradient`.

Both get the same learner, features and training rows, and every core. The peer's lottery between
its models is measured by its expected decisions, and our path is read at the peer's parity.
`python -m benchmarks.alternatives SEED ...` runs other splits.
"""

import sys
import time
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks import study
from benchmarks.harness import SHARED_DATA, report_ratio, side_by_side
from evenhand.audit_file.study import ModelSettings
from evenhand.modeling.alternatives.search import MOST_STEPS, prepare_search
from evenhand.modeling.sample import Sample
from evenhand.modeling.training import train
from evenhand.policy.settings import Policy

ADULT = SHARED_DATA / "adult_train.csv.gz"
PARAMETERS = {"max_depth": 6, "min_samples_leaf": 20}
SEEDS = range(5)
# The peer aims at equal rates, so the band that our search aims at is drawn in to match.
NARROW = Policy(band=(0.95, 1 / 0.95))


def adult():
    people = pd.read_csv(ADULT)
    actual = (people.pop("income-per-year") == ">50K").to_numpy()
    features = pa.table(people.drop(columns=["sex", "race"]))
    return Sample.of(actual, people["sex"]), features


def measured(sample, rows, selected):
    """Women over men, accuracy and the share selected, from each row's chance of selection."""
    women, actual = (
        sample.groups.codes[rows] == sample.groups.names.index("Female"),
        sample.actual[rows],
    )
    accuracy = np.where(actual, selected, 1 - selected).mean()
    return selected[women].mean() / selected[~women].mean(), accuracy, selected.mean()


def peer(sample, training, seed):
    learner = HistGradientBoostingClassifier(**PARAMETERS, random_state=seed)
    reduction, rows = ExponentiatedGradient(learner, DemographicParity()), training.learned
    start = time.perf_counter()
    reduction.fit(
        training.examples.matrix[rows],
        sample.actual[rows].astype(int),
        sensitive_features=sample.groups.codes[rows],
    )
    seconds, rows = time.perf_counter() - start, training.split.measured
    weights = reduction.weights_[reduction.weights_ > 0]
    selected = sum(
        weight * reduction.predictors_[model].predict(training.examples.matrix[rows])
        for model, weight in weights.items()
    )
    return *measured(sample, rows, selected), seconds, reduction.n_oracle_calls_


def our_path(sample, training):
    """Each step's model, and the seconds that it took to get there."""
    start = time.perf_counter()
    search = prepare_search(sample, training, NARROW, protected=())
    steps = islice(search.reductions(search.goal.baseline), MOST_STEPS)
    return [(tried.model, time.perf_counter() - start) for tried in steps]


def at_share(training, model, share):
    """The model, with its cut-off moved to select another share of the fitting rows."""
    return training.examples.take(training.split.fitted).selecting(model, share)


def accuracy_at(parity, points):
    """On the line between the two points nearest to it on either side."""
    parities, accuracies, _ = np.array(sorted(points)).T
    return np.interp(parity, parities, accuracies, left=np.nan, right=np.nan)


def compare(sample, features, seed):
    settings = ModelSettings(
        features=features.column_names,
        estimator="gradient_boosting",
        grid=PARAMETERS,
        cv=2,
        balance=False,
    )
    training = train(sample, features, settings, seed=seed, with_mitigation=True)
    parity, accuracy, share, seconds, fits = peer(sample, training, seed)
    models, times = zip(*our_path(sample, training), strict=True)

    rows = training.split.measured
    held_out = training.examples.take(rows)
    moved = [at_share(training, model, share) for model in models]
    ours, like_for_like = (
        [measured(sample, rows, held_out.scored(model)[1]) for model in each]
        for each in (models, moved)
    )
    print(f"Seed {seed}. ExponentiatedGradient, {fits} fits: ", end="")
    print(f"parity {parity:.3f}, accuracy {accuracy:.4f}, {share:.1%} selected")
    for fit, point in enumerate(ours, start=1):
        print("  our fit {}: parity {:.3f}, accuracy {:.4f}, {:.1%} selected".format(fit, *point))
    there = next((t for t, point in zip(times, ours, strict=True) if point[0] >= parity), np.inf)
    report_ratio("  reaching the peer's parity", there, seconds, at_most=1 / 2)
    return [100 * (accuracy_at(parity, points) - accuracy) for points in (ours, like_for_like)]


def whole_audit():
    """In six groups. The audit also trains a baseline, fits thresholds, and repeats it all."""
    people, y = study.adult()
    people = study.in_six_groups(people)
    blind = people.drop(columns=["sex", "race"])
    model = {"features": list(blind), "estimator": "gradient_boosting", "grid": PARAMETERS}
    model |= {"cv": 2, "balance": False}
    half = pd.get_dummies(blind).to_numpy(np.float32)[::2]

    def theirs():
        learner = HistGradientBoostingClassifier(**PARAMETERS, random_state=0)
        reduction = ExponentiatedGradient(learner, DemographicParity())
        reduction.fit(half, y[::2] * 1, sensitive_features=people["sex"].to_numpy()[::2])

    ours = partial(study.our_audit, people, y, model, alternatives=True, repeats=2)
    report_ratio("A whole audit with alternatives", *side_by_side(ours, theirs, tries=1))


def main():
    if not ADULT.exists():
        print("Skipped, for lack of ../shared/data/adult_train.csv.gz")
        return
    whole_audit()
    rows = adult()
    gains = np.array([compare(*rows, seed) for seed in map(int, sys.argv[1:] or SEEDS)])
    for whose, points in zip(["baseline's", "peer's"], gains.T, strict=True):
        print(
            f"Accuracy at equal parity and the {whose} share, less the peer's: "
            f"{np.nanmean(points):+.2f} points on average, of {points.round(2)}"
        )


if __name__ == "__main__":
    main()
