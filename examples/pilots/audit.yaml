# The pipeline of "Toward Mitigating Sex Bias in Pilot Trainees' Stress and Fatigue Modeling"
# (Pfeifer et al., arXiv:2409.10676), on a synthetic cohort that generate.py writes.
name: pilots-synthetic
description: >-
  A synthetic cohort of 69 invented students. It has the shape of the pilot study's private data,
  and its results say nothing about real people.
data: synthetic_cohort.csv
columns:
  target: pilot
  id: id
positive: "yes"
protected:
  sex: {privileged: Male}
scales:
  PSS: {instrument: pss10, items: "pss{1..10}"}
  JSS: {instrument: jss, items: "jss{1..4}"}
  MFI: {instrument: mfi20, items: "mfi{1..20}"} # also yields GF, PF, RA, RM and MF
model:
  features: [sex, age, PSS, JSS, MFI, GF, PF, RA, RM, MF]
  estimator: decision_tree
mitigation:
  sensitive: sex
  constraints: [demographic_parity, equalized_odds]
  repeats: 30
  in_sample: true
seed: 0
