"""The audit as one would write it straight on Prefect, Great Expectations and aequitas."""

import json
import sys
from pathlib import Path

import great_expectations as gx
import pandas as pd
from aequitas.bias import Bias
from aequitas.group import Group
from great_expectations.expectations.registry import get_expectation_impl
from prefect import flow, task
from prefect.cache_policies import NO_CACHE


@task(cache_policy=NO_CACHE)
def read(path):
    return pd.read_parquet(path)


@task(cache_policy=NO_CACHE)
def validate(rows, contract):
    context = gx.get_context(mode="ephemeral")
    given = json.loads(Path(contract).read_text())["expectations"]
    expectations = [get_expectation_impl(each["type"])(**each["kwargs"]) for each in given]
    batch = context.data_sources.pandas_default.read_dataframe(rows)
    assert batch.validate(gx.ExpectationSuite("contract", expectations=expectations)).success


@task(cache_policy=NO_CACHE)
def measure(rows):
    rows = rows[["race", "decision", "actual"]].astype({"race": object})
    rows = rows.rename(columns={"decision": "score", "actual": "label_value"})
    table, _ = Group().get_crosstabs(rows)
    return Bias().get_disparity_predefined_groups(table, rows, {"race": "White"})


@flow
def audit(path, contract, out):
    rows = read(path)
    validate(rows, contract)
    measure(rows).to_parquet(out)


audit(*sys.argv[1:])
