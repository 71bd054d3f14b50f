"""AMD's GPUs, through the first of ROCm's tools that answers."""

from collections.abc import Mapping
from pathlib import Path

from ringcheck.formats.gpu_tools import Device, read_amd_smi, read_rocm_smi, read_rocminfo
from ringcheck.host.gpus.survey import GpuInventory, as_gpu, cut_short
from ringcheck.host.gpus.visibility import CUDA, HIP, ROCR, Selection, hip_selection, rocr_selection
from ringcheck.host.tools import NoAnswerError, ask, find_program, program_dirs, rocm_roots, without

_DRIVER_NODE = Path("/dev/kfd")


def _ask_rocminfo(program: Path, env: Mapping[str, str]) -> list[Device]:
    return read_rocminfo(ask(program, env=env))


def _ask_amd_smi(program: Path, env: Mapping[str, str]) -> list[Device]:
    static = ask(program, "static", "--asic", "--vram", "--json", env=env)
    return read_amd_smi(static, ask(program, "list", "--json", env=env))


def _ask_rocm_smi(program: Path, env: Mapping[str, str]) -> list[Device]:
    flags = ("--showproductname", "--showuniqueid", "--showmeminfo", "vram", "--json")
    return read_rocm_smi(ask(program, *flags, env=env))


# rocminfo leads because it asks the runtime. The others read sysfs, which in a container also
# lists cards that the container may not open.
_TOOLS = {"rocminfo": _ask_rocminfo, "amd-smi": _ask_amd_smi, "rocm-smi": _ask_rocm_smi}


def survey(env: Mapping[str, str]) -> GpuInventory:
    folders = [*program_dirs(env), *(root / "bin" for root in rocm_roots(env))]
    failures = []
    for name, list_devices in _TOOLS.items():
        if program := find_program(name, folders):
            try:
                devices = list_devices(program, without(env, ROCR, HIP, CUDA))
            except NoAnswerError as error:
                failures.append(str(error))
            except ValueError as error:
                failures.append(f"cannot read the output of {program}: {error}")
            else:
                if not devices and _DRIVER_NODE.exists():
                    failures.append(f"AMD's driver is loaded, but {name} shows no GPU")
                return _apply_visibility(name, devices, env, failures)
    all_hidden = any(env.get(variable) in ("", "-1") for variable, _ in _layers(env))
    if all_hidden or not _DRIVER_NODE.exists():
        return GpuInventory()
    why = "; ".join(failures) or f"none of {', '.join(_TOOLS)} is installed"
    return GpuInventory(problems=(f"there are signs of an AMD GPU, but {why}",), known=False)


def _layers(env: Mapping[str, str]) -> list[tuple[str, Selection]]:
    """HIP numbers the devices that ROCr leaves, and reads CUDA's variable if its own is unset."""
    return [(ROCR, rocr_selection), (HIP if HIP in env else CUDA, hip_selection)]


def _apply_visibility(
    source: str, devices: list[Device], env: Mapping[str, str], problems: list[str]
) -> GpuInventory:
    visible, missing = list(range(len(devices))), []
    for variable, select in _layers(env):
        if variable in env:
            chosen = select(env[variable], [devices[index].uuid for index in visible])
            missing += cut_short(variable, env[variable], len(chosen), len(visible))
            visible = [visible[position] for position in chosen]
    # Numbers, since some cards have no UUID and the partitions of one card may share theirs.
    gpus = tuple(as_gpu(devices[index], "amd", str(index)) for index in visible)
    hidden = len(devices) - len(gpus)
    return GpuInventory(
        gpus, "amd", source, (*problems, *missing), hidden=hidden, missing=(*missing,)
    )
