"""Settings that steer a collective, and what a search among them found."""

from msgspec import Struct

# As NCCL_ALGO and NCCL_PROTO spell them.
ALGORITHMS = ("Ring", "Tree", "NVLS", "NVLSTree", "PAT", "CollNetDirect", "CollNetChain")
PROTOCOLS = ("Simple", "LL", "LL128")
TUNABLE = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")


class Setting(Struct, frozen=True):
    """None leaves a choice to the library."""

    algorithm: str | None = None
    protocol: str | None = None
    channels: int | None = None

    @property
    def name(self) -> str:
        channels = f"{self.channels}ch" if self.channels else None
        return "/".join(filter(None, (self.algorithm, self.protocol, channels))) or "default"

    @property
    def variables(self) -> dict[str, str]:
        values = {
            "NCCL_ALGO": self.algorithm,
            "NCCL_PROTO": self.protocol,
            "NCCL_MIN_NCHANNELS": self.channels,  # both, since the minimum wins over the maximum
            "NCCL_MAX_NCHANNELS": self.channels,
        }
        return {name: str(value) for name, value in values.items() if value}


DEFAULT = Setting()


class Gain(Struct, frozen=True, kw_only=True):
    """A setting against the default, over neighbouring sizes, in launches made after the search."""

    setting: Setting
    first_bytes: int
    last_bytes: int
    ratio: float  # of times: 0.8 takes 20% less
    low: float  # the 95% interval
    high: float
    worst: float  # the largest ratio at any one of the sizes
    launches: int  # of each side


class TunedCollective(Struct, frozen=True, kw_only=True):
    collective: str
    sizes: tuple[int, ...]
    bands: tuple[Gain, ...] = ()  # at all other sizes nothing beat the default
    single: Gain | None = None  # the best setting for all sizes, if any beats the default
    tried: tuple[Setting, ...] = ()
    launches: int = 0
    complete: bool = True  # the search did not end early, as for want of time


class Rule(Struct, frozen=True):
    """A line of the tuner plugin's file. Both bounds are inclusive; None matches any."""

    collective: str
    min_bytes: int
    max_bytes: int
    setting: Setting
    hosts: int | None = None
    ranks: int | None = None


class Tuning(Struct, frozen=True, kw_only=True):
    summary: str
    collectives: tuple[TunedCollective, ...]
    rules: tuple[Rule, ...] = ()  # empty where the library's logs do not say what it chooses
    needs: dict[str, str] = {}  # variables that must be set beside the rules
    verified: bool | None = None  # None: it was not run with the plugin
