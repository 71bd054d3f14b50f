"""The messages of TheRock's results API, and the paths that a ringcheck server adds to it.

The types hold what that API requires. Every object may carry more keys, which are kept.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

RESULTS_PATH = "/api/v1/rock-ci-results"
RUNS_PATH = "/api/v1/runs"
BASELINES_PATH = "/api/v1/baselines"
FAILURES_PATH = "/api/v1/failures"
SERVER_NAME = "ringcheck"
KEY_VARIABLE = "API_KEY"

_Filled = Annotated[str, Meta(min_length=1)]


class Metric(Struct, kw_only=True):
    score: float
    unit: str
    flag: str  # H where higher is better, L where lower is


class Config(Struct, kw_only=True):
    test_name: str
    sub_test_name: str
    python_version: str
    environment_dependencies: list[str]


class Result(Struct, kw_only=True):
    test_result: Literal["PASS", "FAIL"]
    test_start_time: str
    test_execution_time: float
    test_log: str
    test_metrics: list[Metric]
    test_config: Config


class System(Struct, kw_only=True):
    os_name: _Filled
    cpu_model_name: _Filled
    cpu_cores: Annotated[int, Meta(ge=1)]


class Payload(Struct, kw_only=True):
    test_environment: str
    bm_config: System
    build_info: dict[str, Any] = {}
    deployment_info: dict[str, Any] = {}
    results: list[Result]


class Receipt(Struct, kw_only=True):
    """What a ringcheck server answers once an upload is on disk."""

    server: str  # SERVER_NAME, which tells a client that whole runs are welcome too
    id: str
    new: bool
