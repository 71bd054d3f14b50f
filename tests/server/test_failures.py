from pathlib import Path

from support.cli import in_process, read_result
from support.history import TOKEN, serving
from support.nights import BAD, GOOD


def test_runners_without_a_history_learn_from_the_server_what_is_new(tmp_path):
    def night(commit, url, **options):
        env = {"RINGCHECK_HOME": tmp_path / commit, "API_KEY": TOKEN}
        flags = ("--commit", commit, "--branch", "main", "--results-url", url, "--out", "run")
        in_process("test", "--command", "test -e sound", *flags, env=env, **options)
        return read_result("run")["changes"]

    with serving(tmp_path / "server") as server:
        Path("sound").touch()
        night(GOOD, server.url)
        Path("sound").unlink()
        [failure] = night(BAD, server.url, expect=1)["tests"]
        assert (failure["kind"], failure["last_pass"]["commit"]) == ("new_failure", GOOD)
        assert f"{BAD[:12]} on main" in server.get("/").text
        # As an older server, or TheRock's, which has no such path. The runner's own history counts.
        [failure] = night(BAD, f"{server.url}/elsewhere", expect=1)["tests"]
        assert (failure["kind"], failure["last_pass"]["commit"]) == ("old_failure", GOOD)
