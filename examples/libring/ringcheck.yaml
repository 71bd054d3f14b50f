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

check:
  library: build/libring.so
  seconds: 15
  max-bytes: 64K # larger calls meet a fault of MPICH 5.0 itself

torch:
  test-scope: builtin
  # library: ../nccl/build # on GPUs; PyTorch cannot use libring

bench:
  library: build/libring.so
  min-bytes: 128K
  max-bytes: 1M

publish:
  notify-on: always # or failure
