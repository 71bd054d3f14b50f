"""The lines that end a run."""

from msgspec.structs import replace

from ringcheck.model.run.findings import Finding
from ringcheck.report.console import closing_lines
from ringcheck.results.record import load_run
from support.records import write_run


def closing(*findings):
    write_run("run")
    result = replace(load_run("run"), findings=findings)
    return "\n".join(map(str, closing_lines(result, None)))


def test_a_warning_that_every_launch_repeats_is_shown_once_with_a_count():
    repeated = (
        Finding.of("library_warning", f"comm 0x{n:x} needs GDRCopy").about(f"setting {n}")
        for n in range(18)
    )
    said = closing(*repeated, Finding.of("library_warning", "port 2 is down").about("setting 3"))
    assert said.count("needs GDRCopy") == 1
    assert "] comm 0x0 needs GDRCopy (18 times: setting 0, setting 1," in said
    assert "] setting 3: port 2 is down\n" in said
    assert "more finding" not in said


def test_errors_are_each_shown():
    said = closing(*(Finding.of("wrong_values", "at 1 MiB").about(name) for name in "ab"))
    assert said.count("[wrong_values]") == 2
