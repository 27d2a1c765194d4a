# A GitHub Actions workflow that lets a retrained model through only if evenhand promotes it.
# Copy it to .github/workflows/, and set the variable EVENHAND_SOURCE to evenhand's git URL.
name: Fairness gate

on:
  pull_request:
    paths: ["models/**", "audit.yaml"]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install evenhand
        run: pip install "git+$EVENHAND_SOURCE"
        env:
          EVENHAND_SOURCE: ${{ vars.EVENHAND_SOURCE }}
      # Your own step goes here: write holdout.csv, with the new model's output as `candidate`.
      - name: Gate
        run: evenhand check audit.yaml --data holdout.csv --candidate candidate --out gate
      # Only the report is kept, since the tables do not mask small groups.
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: fairness-report
          path: gate/*/*/report.html
