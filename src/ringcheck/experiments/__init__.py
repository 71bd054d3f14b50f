"""Plans that are made of many benchmarks. Each folder is a command; the modules are shared."""
