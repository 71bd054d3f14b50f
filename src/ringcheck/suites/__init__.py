"""Lists test suites, runs their tests in batches and accounts for every one."""
