"""The suite of the stored run on two ranks."""

import os


def test_all_ranks():
    assert os.environ["RINGCHECK_SIZE"] == "2"


def test_one_rank():
    assert os.environ["RINGCHECK_RANK"] == "0"
