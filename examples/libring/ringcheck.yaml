profiles:
  unit:
    tests:
      - name: unit
        framework: pytest
        executable: tests/test_unit.py
        args: [--tb=short]
  ranks:
    tests:
      - name: ring
        framework: pytest
        executable: tests/test_ranks.py
        args: [--tb=short]
        ranks: 3

test:
  library: build/libring.so # put in use, and proven to have served the calls
  timeout: 10 # seconds until a test counts as hung

torch:
  test-scope: builtin
  # library: ../nccl/build # on GPUs; PyTorch cannot use libring

bench:
  library: build/libring.so
  engine: mpi
  ranks: 2
  launcher-args: --bind-to core # ranks that wander between cores are noisy
  min-bytes: 128K
  max-bytes: 256K
  iters: 10
  cycles: 30 # a launch counts with its median, which passes over short disturbances
  sensitivity: 10% # where noise could hide that much, the step does not pass
  launches: 120 # of each build, in turns; a steady machine needs fewer

publish:
  notify-on: always # or failure
