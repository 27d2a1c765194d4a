# Run generate.py first, and then: evenhand run examples/lender/audit.yaml --date 2026-03-01
name: lender-synthetic
description: >-
  A synthetic lender: 60 days of invented applications, from three tables.
  Its results say nothing about real people.
data: data/applications/{date}.csv
join:
  - {data: data/people.parquet, on: person_id}
  - {data: data/outcomes.csv, on: application_id, latest: updated_on}
where: {status: {not: withdrawn}}
label_delay: 14d # outcomes come two weeks after the decision
window: 46d # so these are the days that have them, of the 60
columns: {score: score, target: repaid, id: person_id} # only the approved have an outcome
threshold: 640
positive: "yes"
positive_is: good
wording: {people: applicants, positive: approved, outcome: repaid}
protected:
  sex: Male
contract:
  expectations:
    - {type: expect_column_values_to_be_between, kwargs: {column: debt_ratio, min_value: 0, max_value: 1}}
model: # how alternatives to the scorecard are built
  features: [income, debt_ratio, credit_years]
  estimator: logistic_regression
controls: [income, debt_ratio, credit_years]
search: [channel, region]
mitigation: {sensitive: sex, alternatives: true, repeats: 10}
