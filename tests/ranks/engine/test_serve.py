"""A rank keeps its core between two sizes, but not for ever."""

import queue
import threading

from ringcheck.ranks.engine.serve import stay_awake


def test_polling_ends_with_a_request_from_another_thread_and_leaves_it():
    requests = queue.SimpleQueue()
    threading.Timer(0.05, requests.put, ["next"]).start()
    stay_awake(requests, 3600)
    assert requests.get_nowait() == "next"


def test_polling_ends_without_a_request_too():
    polling = threading.Thread(target=stay_awake, args=(queue.SimpleQueue(), 0.01), daemon=True)
    polling.start()
    polling.join(60)
    assert not polling.is_alive()
