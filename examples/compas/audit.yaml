# The defendants were collected by ProPublica for "Machine Bias" (2016). The predictions are those
# published with Koen Derks's R package jfa (0.7.3). predictions.csv holds their counts.
name: compas
description: >-
  6,172 Broward County defendants collected by ProPublica, with the predictions of reoffending
  published in the R package jfa.
data: predictions.csv
columns:
  target: TwoYrRecidivism
  prediction: Predicted
  count: n
positive: yes
positive_is: bad
wording: {people: defendants, positive: flagged as likely to reoffend, outcome: reoffended}
protected:
  Gender: {privileged: Male}
  Ethnicity: {privileged: Caucasian}
intersections: [[Ethnicity, Gender]]
contract: contract.yaml
mask_below: 0 # The data is public.
policy:
  metrics: [pp, fprp]
