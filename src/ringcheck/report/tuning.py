"""What a search of settings found: for the terminal, and as table rows."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text

from ringcheck.model.bench.comparison import format_change
from ringcheck.model.run.tuning import Gain, TunedCollective, Tuning
from ringcheck.model.units import counted, format_size
from ringcheck.report.comparison import interval_text
from ringcheck.report.plain import plain
from ringcheck.report.tables import table
from ringcheck.results.layout import TUNER_FILE

BAND_HEADS = ("best setting", "from", "to", "time", "95% interval", "launches")

_VERIFIED = {
    None: "not verified; add --tuner-plugin",
    True: "the plugin read it, and it is no slower than the default",
    False: "it did not pass with the plugin",
}


def basis(tuned: TunedCollective) -> str:
    launches = counted(tuned.launches, "launch", "launches")
    return f"{counted(len(tuned.tried), 'setting')} tried in {launches}"


def band_rows(tuned: TunedCollective) -> Iterator[tuple[str, ...]]:
    """Yields a row for each band, and for each range of sizes where the default is best."""

    def band_at(size: int) -> Gain | None:
        return next((b for b in tuned.bands if b.first_bytes <= size <= b.last_bytes), None)

    for band, group in groupby(tuned.sizes, band_at):
        sizes = list(group)
        span = format_size(sizes[0]), format_size(sizes[-1])
        if band is None:
            yield "default", *span, "", "", ""
        else:
            change, interval = format_change(band.ratio), interval_text(band.low, band.high)
            yield band.setting.name, *span, change, interval, str(band.launches)


def single_text(tuned: TunedCollective) -> str:
    if (gain := tuned.single) is None:
        return "none beats the default over all sizes" if tuned.tried else "none was tried"
    return (
        f"{_assignments(gain.setting.variables)} (time {format_change(gain.ratio)}, "
        f"{interval_text(gain.low, gain.high)}; {format_change(gain.worst)} at its worst size)"
    )


def file_text(tuning: Tuning) -> str:
    if not tuning.rules:
        return "not written"
    needs = f", to use with {_assignments(tuning.needs)}" if tuning.needs else ""
    rules = counted(len(tuning.rules), "rule")
    return f"{TUNER_FILE}, {rules}{needs}: {_VERIFIED[tuning.verified]}"


def tuning_lines(tuning: Tuning) -> Iterator[Text]:
    for tuned in tuning.collectives:
        yield Text.assemble((plain(tuned.collective), "bold"), f"  {basis(tuned)}")
        rows = list(band_rows(tuned))
        styles = ("green" if launches else "" for *_, launches in rows)  # only a winner has any
        yield from table(BAND_HEADS, rows, left=[0], styles=styles)
        yield Text.assemble(("variables", "dim"), f" {plain(single_text(tuned))}")
        yield Text()
    yield Text.assemble(("file", "dim"), f" {plain(file_text(tuning))}")


def _assignments(variables: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in variables.items())
