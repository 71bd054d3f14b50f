# A GitHub Actions workflow: builds NCCL each night and judges it against the last good run.
# It expects a runner with 8 GPUs and ringcheck installed. The baseline is in the runner's history,
# or on a results server if BENCHMARK_DB_URL is set.
name: nightly benchmark

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: benchmark # two at once would slow each other

jobs:
  bench:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: make -j"$(nproc)" src.build
      - id: bench
        run: >-
          exec ringcheck bench all_reduce all_gather --ranks 8 --library build
          --baseline last-good --out results --notify-on failure
        env:
          RINGCHECK_NOTIFY_WEBHOOK: ${{ secrets.CHAT_WEBHOOK }}
          BENCHMARK_DB_URL: ${{ secrets.BENCHMARK_DB_URL }}
          API_KEY: ${{ secrets.BENCHMARK_API_KEY }}
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: bench-${{ steps.bench.outputs.verdict || 'killed' }}
          path: results
          overwrite: true
