"""The mitigation study against a plain scikit-learn and fairlearn script, and its cost on Adult.

`python -m benchmarks.study cost` prints the cost alone.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from fairlearn import metrics
from fairlearn.postprocessing import ThresholdOptimizer
from ruamel.yaml import YAML
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import DecisionTreeClassifier

import evenhand
from benchmarks.harness import ROOT, SHARED_DATA, best_of, report_ratio, side_by_side
from evenhand.audit_file.study import MitigationSettings, ModelSettings
from evenhand.modeling.repeats import Experiment, run_study
from evenhand.modeling.sample import Sample
from evenhand.modeling.training import train
from evenhand.policy.settings import Policy

ADULT = SHARED_DATA / "adult_train.csv.gz"
REPEATS = 30
GRID = {
    "criterion": ["gini", "entropy"],
    "max_depth": range(3, 16),
    "min_samples_leaf": range(2, 6),
    "min_samples_split": range(2, 6),
}
MEASURES = {
    "demographic_parity": (
        metrics.selection_rate,
        metrics.demographic_parity_ratio,
        metrics.demographic_parity_difference,
    ),
    "equalized_odds": (
        metrics.false_negative_rate,
        metrics.equalized_odds_ratio,
        metrics.equalized_odds_difference,
    ),
}


def pilots():
    folder = ROOT / "examples" / "pilots"
    audit = YAML(typ="safe").load(folder / "audit.yaml")
    cohort = pd.read_csv(folder / audit["data"])
    cohort = cohort.join(evenhand.score_scales(cohort, audit["scales"])).dropna(
        subset=list(audit["scales"])
    )
    return cohort[audit["model"]["features"]], (cohort["pilot"] == "yes").to_numpy()


def adult():
    people = pd.read_csv(ADULT)
    return people.drop(columns="income-per-year"), (people["income-per-year"] == ">50K").to_numpy()


def in_six_groups(features):
    """Adult's `sex` becomes sex by race: White, Black and any other."""
    race = features["race"].where(features["race"].isin(["White", "Black"]), "other")
    return features.assign(sex=race + " " + features["sex"])


def our_audit(features, y, model=(), **mitigation):
    """This always runs the held-out protocol and the common threshold, and judges each."""
    return evenhand.audit(
        features.assign(y=y),
        columns={"target": "y"},
        positive=True,
        protected={"sex": features["sex"].mode()[0]},
        model={"features": list(features), **dict(model)},
        mitigation={"sensitive": "sex", "repeats": REPEATS, **mitigation},
    )


def our_study(features, y, *, in_sample):
    sample = Sample.of(y, features["sex"])
    settings = ModelSettings(features=list(features))
    training = train(sample, pa.table(features), settings, seed=0, with_mitigation=True)
    mitigation = MitigationSettings(sensitive="sex", repeats=REPEATS, in_sample=in_sample)
    return run_study(Experiment(mitigation, Policy(), 0, 5, sample, training=training))


def plain_study(features, y, *, in_sample):
    """One protocol only, with the grid searched on all cores."""
    x, sex = pd.get_dummies(features).to_numpy(dtype=np.float32), features["sex"].to_numpy()
    y, parameters = y.astype(int), None
    for repeat in range(REPEATS):
        learned, fitted, measured = plain_split(y, sex, repeat, in_sample)
        if parameters is None:
            search = GridSearchCV(DecisionTreeClassifier(random_state=0), GRID, cv=7, n_jobs=-1)
            parameters = search.fit(x[learned], y[learned]).best_params_
        tree = DecisionTreeClassifier(random_state=0, **parameters).fit(x[learned], y[learned])
        for constraint in MEASURES:
            optimizer = ThresholdOptimizer(
                estimator=tree,
                constraints=constraint,
                objective="balanced_accuracy_score",
                prefit=True,
                predict_method="predict_proba",
            ).fit(x[fitted], y[fitted], sensitive_features=sex[fitted])
            after = optimizer.predict(x[measured], sensitive_features=sex[measured])
            for predicted in (tree.predict(x[measured]), after):
                plain_measures(y[measured], predicted, sex[measured], constraint)


def plain_split(y, sex, repeat, in_sample):
    strata, trained = np.char.add(y.astype(str), sex.astype(str)), np.arange(y.size)
    if not in_sample:
        trained, rest = train_test_split(
            trained, test_size=0.5, stratify=strata, random_state=repeat
        )
        held_out = train_test_split(rest, test_size=0.5, stratify=strata[rest], random_state=repeat)
    by_label = pd.Series(trained).groupby(y[trained])
    learned = by_label.sample(by_label.size().min(), random_state=repeat).to_numpy()
    return (learned, learned, learned) if in_sample else (learned, *held_out)


def plain_measures(y, predicted, sex, constraint):
    rate, ratio, difference = MEASURES[constraint]
    return (
        metrics.MetricFrame(metrics=rate, y_true=y, y_pred=predicted, sensitive_features=sex),
        ratio(y, predicted, sensitive_features=sex),
        difference(y, predicted, sensitive_features=sex),
        accuracy_score(y, predicted),
        balanced_accuracy_score(y, predicted),
    )


def compare(name, rows, *, in_sample, tries, at_most):
    works = (partial(each, *rows, in_sample=in_sample) for each in (our_audit, plain_study))
    seconds = side_by_side(*works, tries=tries)
    report_ratio(f"{name}, against the plain script", *seconds, at_most=at_most)


def print_cost_on_adult():
    table = our_study(*adult(), in_sample=False).improvement
    overall = table[table["group"].isna()]
    means = overall.pivot(index="measure", columns="method", values="after")
    means.insert(0, "baseline", overall.groupby("measure")["before"].first())
    print(f"Adult by sex, held-out means of {REPEATS} repeats:\n{means.round(3).to_string()}")


def study_of_groups(groups, rows=100_000):
    random = np.random.default_rng(0)
    group, y = random.integers(groups, size=rows), random.random(rows) < 0.4
    score = random.normal(1.5 * y - group / groups)
    sample = Sample.of(y, group)
    sample = sample.deployed(score >= 0.5, score)
    return run_study(Experiment(MitigationSettings(sensitive="g"), Policy(), 0, 5, sample))


def main():
    many, few = (best_of(2, partial(study_of_groups, groups)) for groups in (200, 5))
    report_ratio("Given scores in 200 groups, against five", many, few, at_most=2)
    compare("The pilot study's protocol", pilots(), in_sample=True, tries=2, at_most=1 / 4)
    if not ADULT.exists():
        print("The default study on Adult: skipped, for lack of ../shared/data/adult_train.csv.gz")
        return
    features, y = adult()
    rows = in_six_groups(features), y
    compare(
        "The default study on Adult, in six groups", rows, in_sample=False, tries=1, at_most=1 / 3
    )
    print_cost_on_adult()


if __name__ == "__main__":
    print_cost_on_adult() if sys.argv[1:] == ["cost"] else main()
