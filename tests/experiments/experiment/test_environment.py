"""The cleaned environment of an experiment."""

import os
from pathlib import Path

import pytest

from ringcheck.experiments.experiment.environment import (
    clean_environment,
    conf_file_warnings,
    conf_files_in_force,
)
from ringcheck.model.explain.debug_log import DebugLog
from ringcheck.model.launch.environment import changed_env


@pytest.mark.parametrize(
    ("library", "version", "warned"),
    [("nccl", "2.23.4", False), ("nccl", "2.22.3", True), ("rccl", "2.27.7", True)],
)
def test_a_conf_file_that_cannot_be_hidden_is_named(library, version, warned, monkeypatch):
    Path(f".{library}.conf").write_text("NCCL_ALGO=Tree\n")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("NCCL_CONF_FILE", "mine")
    env = changed_env(clean_environment(()))
    assert os.environ["NCCL_CONF_FILE"] == "mine"
    assert env["NCCL_CONF_FILE"] == os.devnull
    files = conf_files_in_force(DebugLog(library=library, version=version), env)
    assert any("NCCL_ALGO" in each.message for each in conf_file_warnings(files, env)) == warned


def test_the_conf_file_can_be_kept():
    assert clean_environment(["NCCL_IB_HCA,NCCL_CONF_FILE", "NCCL_SOCKET_*"]) == {}
