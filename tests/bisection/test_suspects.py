from hypothesis import given, settings
from hypothesis import strategies as st

from ringcheck.bisection.suspects import Suspects


def search(graph, bad, broken=()):
    suspects, steps = Suspects(graph), 0
    while id := suspects.next():
        suspects.mark(id, "skipped" if id in broken else "bad" if id in bad else "good")
        steps += 1
    return suspects.ids, steps


def line(length):
    return {str(number): [str(number - 1)] for number in range(length)}


@settings(max_examples=30)
@given(st.data())
def test_the_culprit_of_any_history_is_what_is_left(data):
    graph = line(data.draw(st.integers(1, 30)))
    for number in range(1, len(graph)):
        graph[str(number)] = [str(n) for n in data.draw(st.sets(st.integers(-1, number - 1)))]
    graph["tip"] = list(graph)
    culprit = data.draw(st.sampled_from(list(graph)))
    bad = {culprit}
    for id, parents in graph.items():
        bad |= {id} if bad.intersection(parents) else set()
    assert search(graph, bad)[0] == [culprit]


def test_each_step_halves_and_a_long_broken_stretch_costs_few():
    bad = set(map(str, range(700, 1024)))
    assert search(line(1024), bad) == (["700"], 10)
    left, steps = search(line(1024), bad, broken=set(map(str, range(400, 650))))
    assert left == ["700"]
    assert steps <= 20
