"""How often `ringcheck nodes` finds every slow host and blames no other, and in how many rounds.

    python benchmarks/nodes.py [--trials 200] [--seed 0]

Simulates 1,024 hosts with 2% noise, of which up to 5% take 20% longer, with ringcheck's own rounds
and verdicts. Beside it runs the usual script: one round of pairs, and both hosts of a slow one.
"""

import argparse
import random
import sys
from statistics import median

from ringcheck.analysis.fleet_rounds import max_rounds, next_round
from ringcheck.analysis.fleet_verdicts import judge_fleet
from ringcheck.model.run.fleet import DEFAULT_TOLERANCE, FleetLaunch, Standards

HOSTS = [f"n{index}" for index in range(1024)]
NOISE, SLOWDOWN, MAX_SLOW = 0.02, 1.2, 0.05
MIN_EXACT, MAX_ROUNDS = 0.95, 6
WORLDS = {"slow alone too": True, "slow only in pairs": False}


def simulate(generator: random.Random, shows_alone: bool) -> tuple[bool, bool, int, int]:
    slow = set(generator.sample(HOSTS, generator.randint(0, int(MAX_SLOW * len(HOSTS)))))

    def busbw(hosts: tuple[str, ...]) -> float:
        slowed = not slow.isdisjoint(hosts) and (shows_alone or len(hosts) == 2)
        return 100 / (SLOWDOWN if slowed else 1) * generator.lognormvariate(0, NOISE)

    launches: list[FleetLaunch] = []
    for number in range(1, max_rounds(len(HOSTS)) + 1):
        if not (planned := next_round(HOSTS, launches, Standards())):
            break
        launches += (
            FleetLaunch(hosts=h, ending="ran", busbw=busbw(h), round=number) for h in planned
        )
    fleet = judge_fleet(HOSTS, launches, Standards(), "")
    wanted = ["slow" if host in slow else "good" for host in HOSTS]
    exact = [verdict.status for verdict in fleet.hosts] == wanted and not fleet.links

    pairs = {pair: busbw(pair) for pair in zip(HOSTS[::2], HOSTS[1::2], strict=True)}
    least = median(pairs.values()) * (1 - DEFAULT_TOLERANCE)
    scripted = {host for pair, figure in pairs.items() if figure < least for host in pair}
    return exact, scripted == slow, fleet.rounds, len(launches)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    met = True
    print(f"{'hosts that are':20}{'exact':>8}{'script':>8}{'most rounds':>13}{'most launches':>15}")
    for name, shows_alone in WORLDS.items():
        generator = random.Random(arguments.seed)
        results = [simulate(generator, shows_alone) for _ in range(arguments.trials)]
        exact, scripted, rounds, launches = zip(*results, strict=True)
        share = sum(exact) / len(results)
        met &= share >= MIN_EXACT and max(rounds) <= MAX_ROUNDS
        shares = f"{share:8.1%}{sum(scripted) / len(results):8.1%}"
        print(f"{name:20}{shares}{max(rounds):13}{max(launches):15,}")
    print(f"target: {MIN_EXACT:.0%} exact in {MAX_ROUNDS} rounds:", "met" if met else "MISSED")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
