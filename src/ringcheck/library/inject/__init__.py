"""Makes the named library take the place of every other copy."""
