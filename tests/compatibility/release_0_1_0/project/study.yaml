benchmark: {bin-dir: replay, ranks: 4, min-bytes: 1M, max-bytes: 1M, launches: 2}
variants:
  - {name: capped, env: {NCCL_MAX_NCHANNELS: 4}, expect: {coll_channels: 4}}
  - {name: unmet, expect: {coll_channels: 2}}
  - {name: unused, library: librccl.so}
  - {name: refused, graph: {bad_device: 0xff}, must_fail: dev 255 not found}
