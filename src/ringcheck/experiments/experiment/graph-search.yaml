# How NCCL searches for rings and trees, replays them from a file, falls back and fails,
# and what each of these does to the speed of an all-reduce.
format: 1
name: graph-search

# Options of `ringcheck experiment`. Flags win over them.
benchmark:
  collectives: all_reduce
  dtype: float
  op: sum
  min-bytes: 4K
  max-bytes: 64M
  step-factor: 128
  rank-time: slowest
  ranks: 4
  cycles: 10
  iters: 20
  warmup-iters: 5

# Where things are below the folder that --root names.
root:
  bin-dir: third_party/nccl-tests/build
  out: logs/ch19_graph_search

baseline:
  name: search_native
  expect:
    fallback: false

variants:
  - name: replay_exact
    graph: {keep: all}
    expect:
      ring_source: loaded
      ring_channels: baseline
      tree_channels: baseline
      coll_channels: baseline

  # On four ranks these orders are 0-2-1-3 and 0-3-1-2.
  - name: replay_custom_one
    graph: {keep: [ring, tree], ring: evens-first, tree: outside-in}
    expect:
      ring_source: loaded
      ring_channels: 1
      coll_channels: 2
      first_ring: evens-first

  - name: replay_ring_only
    graph: {keep: ring, ring: evens-first}
    timed: false
    expect:
      ring_source: loaded
      tree_source: searched
      first_ring: evens-first

  # Ranks on one GPU need no link, and across hosts the search accepts even this one.
  - name: weak_fallback
    topology: {gpu_links: 0, pcie_width: 1, pcie_speed: 2.5}
    needs: {hosts: 1, gpus: at least 2}
    expect:
      fallback: true

  - name: postset_max4
    env: {NCCL_MAX_NCHANNELS: 4}
    expect:
      ring_channels: baseline
      tree_channels: baseline
      coll_channels: min(baseline, 4)

  - name: postset_min16
    env: {NCCL_MIN_NCHANNELS: 16}
    expect:
      ring_channels: baseline
      tree_channels: baseline
      coll_channels: max(baseline, 16)

  - name: invalid_graph_device
    graph: {keep: [ring, tree], bad_device: 0xff}
    must_fail: dev 255 not found
