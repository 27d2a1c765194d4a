# A GitHub Actions workflow that lets a retrained model through only if evenhand promotes it.
# Copy it to .github/workflows/, and set the variable EVENHAND_SOURCE to evenhand's git URL.
#
# The runs hold the champion, so they must outlast the runner. Here the default branch keeps them
# in a cache, which pull requests only read. GitHub drops a cache that is unused for a week, and the
# gate then fails: run the workflow by hand to begin, or give --out a bucket and drop the cache.
name: Fairness gate

on:
  pull_request:
    paths: ["models/**", "audit.yaml"]
  push:
    branches: [main]
    paths: ["models/**", "audit.yaml"]
  workflow_dispatch:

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
      - uses: actions/cache/restore@v4
        with:
          path: gate
          key: evenhand-${{ github.run_id }}
          restore-keys: evenhand-
          fail-on-cache-miss: ${{ github.event_name != 'workflow_dispatch' }}
      # Your own step goes here: write holdout.csv, with the new model's output as `candidate`.
      - name: Gate
        run: evenhand check audit.yaml --data holdout.csv --candidate candidate --out gate --no-prefect
      - if: github.event_name != 'pull_request'
        uses: actions/cache/save@v4
        with:
          path: gate
          key: evenhand-${{ github.run_id }}
      # Only the report is kept, since the tables do not mask small groups.
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: fairness-report
          path: gate/*/*/report.html
