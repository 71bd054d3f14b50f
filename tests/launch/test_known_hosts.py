"""Hosts that were named to a launcher, and not to ringcheck."""

import socket
from dataclasses import replace
from pathlib import Path

import pytest

from ringcheck.launch.launchers import launcher_named
from ringcheck.model.errors import UsageError
from ringcheck.model.launch.placement import Host
from ringcheck.runner.options import LaunchOptions, LaunchSettings, choose_launcher


def options(args=None, launcher="auto", **env):
    return LaunchSettings(launcher_args=args, launcher=launcher, env=env).launch_options()


@pytest.mark.parametrize(
    "args", ["-H a:2,b -v", "--host=a,a -v --host b", "-hosts a:2,b -v", "-v -f listed"]
)
def test_hosts_among_the_arguments_count_as_a_host_file(args):
    Path("listed").write_text("a slots=2\nb\n")
    taken = options(args)
    assert (taken.target_hosts(), taken.launcher_args) == ((Host("a", 2), Host("b")), ("-v",))


@pytest.mark.parametrize("args", ["--host +n0,+n1", "--map-by rankfile:file=x", "-rf x"])
def test_what_only_the_launcher_can_read_stays_and_may_leave_this_machine(args):
    taken = options(args)
    assert (taken.target_hosts(), " ".join(taken.launcher_args)) == ((), args)
    assert taken.leaves_this_host()


@pytest.mark.parametrize(
    ("env", "hosts"),
    [
        ({"PBS_NODEFILE": "listed"}, (Host("a"), Host("b"))),
        ({"LSB_MCPU_HOSTS": "a 40 b 40"}, (Host("a"), Host("b"))),
        ({"HYDRA_HOST_FILE": "listed"}, (Host("a", 2), Host("b"))),
        ({"LSB_MCPU_HOSTS": f"{socket.gethostname()} 4"}, ()),
        ({"PBS_NODEFILE": "gone", "HYDRA_HOST_FILE": "gone"}, ()),
    ],
)
def test_hosts_of_the_environment_are_used_unless_all_are_this_one(env, hosts):
    Path("listed").write_text("a\na\nb\n")
    assert (options(**env).target_hosts(), options(**env).leaves_this_host()) == (
        hosts,
        bool(hosts),
    )
    assert not options(launcher="local", **env).leaves_this_host()


@pytest.mark.parametrize(
    ("launcher", "flag"),
    [("srun", "-wb"), ("srun", "--nodelist=b"), ("openmpi", "-H"), ("mpich", "-hosts")],
)
def test_arguments_must_not_overrule_a_host_file(launcher, flag):
    with pytest.raises(UsageError, match="would overrule the hosts of the host file"):
        choose_launcher(LaunchOptions((Host("a"),), launcher, (flag, "b")))


@pytest.mark.parametrize(
    ("launcher", "arguments"),
    [("srun", ("-w", "n[1-2]")), ("srun", ("--nodelist=n2,n1",)), ("openmpi", ("-H", "n1:2,n2:2"))],
)
def test_arguments_may_repeat_the_hosts_of_a_host_file(launcher, arguments):
    given = replace(launcher_named(launcher), args=arguments)
    given.insist_on_hosts("the host file", ["n1", "n2"])
    with pytest.raises(UsageError, match="would overrule"):
        given.insist_on_hosts("the host file", ["n1", "n2", "n3"])
