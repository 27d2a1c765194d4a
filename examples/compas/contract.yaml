rows: {min: 6000}
columns:
  Gender: {allowed: [Female, Male], max_missing: 0}
  Ethnicity:
    allowed: [African_American, Asian, Caucasian, Hispanic, Native_American, Other]
