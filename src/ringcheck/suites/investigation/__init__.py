"""Runs failures again once all tests have ended, to find a stack or the test that breaks them.

Nothing that it finds changes a status: it only adds to the reason and the output of a case.
"""
