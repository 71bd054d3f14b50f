"""Plans that set variants of one benchmark side by side, and the comparison of stored runs."""
