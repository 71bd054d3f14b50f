known_failures:
  - {test: Ring.Wraps, reason: Wraps too early}
  - {test: Ring.Gathers, reason: Was wrong once}
