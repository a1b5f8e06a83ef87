name: evaltap
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: PROJECT_FOLDER
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # It must list evaltap, and what your agent and metrics import.
      - run: pip install -r requirements.txt
      - name: Gate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          # This label on the pull request marks a change to the bar as deliberate.
          ALLOW: ${{ contains(github.event.pull_request.labels.*.name, 'bar-change') && '--allow-bar-changes' || '' }}
        run: evaltap gate --against "origin/$GITHUB_BASE_REF" $ALLOW --markdown "$GITHUB_STEP_SUMMARY"
