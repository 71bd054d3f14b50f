# Takes a build through the steps of the Makefile. In the repository's settings, give:
#   the variable RINGCHECK_URL  where pip gets ringcheck: the URL of a wheel, or git+URL
#   the secret CHAT_WEBHOOK     a webhook of Teams or Slack; without it, no message is sent
name: check

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - id: python
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "ringcheck[cpu] @ ${RINGCHECK_URL:?set that variable}" pytest py-spy torch
        env:
          RINGCHECK_URL: ${{ vars.RINGCHECK_URL }}
      # A build finds its MPI in that Python's folder, so the key names the Python.
      - name: Fetch the last good build
        id: last-good
        uses: actions/cache/restore@v4
        with:
          path: last-good
          key: last-good-${{ steps.python.outputs.python-version }}-${{ github.run_id }}
          restore-keys: last-good-${{ steps.python.outputs.python-version }}-

      - name: Build
        run: make build
      - name: Unit tests
        run: make unit
      - name: Tests on three ranks
        run: make ranks
      - name: Calls that ringcheck invents
        run: make check
      - name: PyTorch on Gloo (does not use libring)
        run: make torch
      - name: Benchmark against the last good build
        run: make bench

      - name: Report
        if: ${{ !cancelled() }}
        run: make report
      - name: Notify
        if: ${{ !cancelled() }}
        run: make notify
        env:
          RINGCHECK_NOTIFY_WEBHOOK: ${{ secrets.CHAT_WEBHOOK }}
      - name: Upload the report and the logs
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: |
            report
            results
          overwrite: true

      - name: Keep this build as the last good one
        if: github.ref == 'refs/heads/main'
        run: make keep
      - if: github.ref == 'refs/heads/main'
        uses: actions/cache/save@v4
        with:
          path: last-good
          key: ${{ steps.last-good.outputs.cache-primary-key }}
