"""What a probe launch shows of the library's decisions, by the names that experiment files use."""

from typing import Literal

Facts = dict[str, str]  # a fact that the logs do not show is absent
Kind = Literal["number", "flag", "order", "text"]

KINDS: dict[str, Kind] = {
    "ranks": "number",
    "hosts": "number",
    "gpus": "number",
    "ring_channels": "number",
    "tree_channels": "number",
    "coll_channels": "number",
    "p2p_channels": "number",
    "nvls_channels": "number",
    "ring_bandwidth": "number",
    "ring_path": "text",
    "first_ring": "order",
    "fallback": "flag",
    "ring_source": "text",
    "tree_source": "text",
    "network": "text",
    "transport": "text",
    "algorithm": "text",
    "protocol": "text",
    "version": "text",
    "time": "text",
}
CHOICES = {
    "fallback": ("true", "false"),
    "ring_source": ("loaded", "searched"),
    "tree_source": ("loaded", "searched"),
    "time": ("slower", "faster", "unchanged"),
}
TIME = "time"  # the one fact that comes from the timed launches
