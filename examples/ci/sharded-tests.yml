# A GitHub Actions workflow: tests in three shards, then one report and one message for all.
# It expects runners with ringcheck installed, and a profile `quick` in ringcheck.yaml.
name: tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - run: cmake -B build && cmake --build build --parallel
      # `exec` lets the signal of a cancelled job reach ringcheck, which then writes its reports.
      - run: exec ringcheck test quick build --shard ${{ matrix.shard }}/3 --out results
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: results
          overwrite: true

  report:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      # Fails if a shard failed, was killed, or is missing.
      - run: ringcheck report shards --out merged
      - if: ${{ !cancelled() }}
        run: ringcheck publish merged --notify-on failure
        env:
          RINGCHECK_NOTIFY_WEBHOOK: ${{ secrets.CHAT_WEBHOOK }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report
          path: merged
          overwrite: true
