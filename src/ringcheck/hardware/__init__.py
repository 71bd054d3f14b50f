"""Reads how a host is wired. Both ringcheck and its ranks do, so this imports only `model`."""
