# Compares each pull request with main on GitHub Actions. Copy it to .github/workflows/, and set SUITE and ARM.
# Set the variable PITBIRD_SOURCE to what pip should install, such as git+https://HOST/PATH/pitbird.git@TAG.
name: compare with main

on:
  push:
    branches: [main]
    paths: [pitbird.toml, "cases/**"]
  pull_request:
    paths: [pitbird.toml, "cases/**"]
  schedule:
    - cron: "23 3 * * 1" # keeps main's run recent, and its artifact from expiring
  workflow_dispatch:

concurrency: compare-${{ github.ref }}

permissions:
  contents: read
  actions: read

env:
  SUITE: tickets
  ARM: current

jobs:
  compare:
    # A fork's pull request has no secrets.
    if: ${{ github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install pitbird
        env:
          SOURCE: ${{ vars.PITBIRD_SOURCE }}
        run: pip install "$SOURCE"

      # Whatever its verdict, a run in which nearly every trial was graded can be the baseline.
      - name: Run main
        if: ${{ github.event_name != 'pull_request' }}
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: |
          pitbird run "$SUITE" --arm "$ARM" --json > main.json || [ -s main.json ]
          jq -e '.scores[0].completion_rate >= 0.95' main.json

      # It holds prompts and replies, and whoever can read the repository can download it.
      - name: Keep main's run
        if: ${{ github.event_name != 'pull_request' }}
        uses: actions/upload-artifact@v7
        with:
          name: pitbird-main
          path: .pitbird/runs
          include-hidden-files: true
          retention-days: 30

      - name: Fetch main's run
        if: ${{ github.event_name == 'pull_request' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=pitbird-main&per_page=100" \
            --jq "[.artifacts[] | select((.expired | not) and .workflow_run.head_branch == \"main\"
              and .workflow_run.head_repository_id == $GITHUB_REPOSITORY_ID)] | max_by(.created_at).workflow_run.id // empty")
          if [ -z "$run" ]; then echo "::error::Run this workflow on main first."; exit 1; fi
          gh run download "$run" --name pitbird-main --dir .pitbird/runs

      # A suite's name stands for its latest run, which is main's. A reject (1) or a hold (3) fails the check.
      - name: Compare with main
        if: ${{ github.event_name == 'pull_request' }}
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: |
          pitbird run "$SUITE" --arm "$ARM" --against "$SUITE" --stop-early || status=$?
          if [ "${status:-0}" -le 1 ] || [ "$status" -eq 3 ]; then
            pitbird report --out summary.md
            cat summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
          exit "${status:-0}"
