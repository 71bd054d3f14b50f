"""Turns a program into its data, its buffers and its library calls, for ranks and for C alike."""
