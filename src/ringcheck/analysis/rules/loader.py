"""Libraries that cannot be loaded, or that do not fit each other."""

from functools import partial

from ringcheck.analysis.rules.patterns import QUOTE
from ringcheck.analysis.rules.rule import Blame, Depth, Rule, nccl

_cannot_link = partial(Rule, "missing_library", blames=Blame.HOST)

# Programs try optional libraries and say so. These are the forms that end one.
_LOADER = r"(?:shared libraries|lookup error|relocation error)"
_IMPORT = r"Python raised (?:Import|OS|Attribute|Runtime)Error"
_ONE_BUILD = "load the same library file on every host, and rebuild the tests against it"

RULES = (
    *(
        rule
        for ending, fatal in ((_LOADER, True), (_IMPORT, False))
        for rule in (
            _cannot_link(
                ("undefined symbol",),
                "the library that was loaded is older than the one the program was built with: it "
                "lacks {symbol}",
                "see with ldd which libnccl or librccl is loaded, and put the folder of the one "
                "that the program was built with first in LD_LIBRARY_PATH",
                rf"{ending}: .*undefined symbol: (?P<symbol>p?nccl\w+)",
                fatal=fatal,
            ),
            _cannot_link(
                ("undefined symbol",),
                "{file} needs {symbol}, which the libraries that were loaded lack",
                "see with `ldd -r` which versions are loaded, and use those that it was built with",
                rf"{ending}: (?P<file>\S+): undefined symbol: (?P<symbol>[^\s,]+)",
                fatal=fatal,
            ),
            _cannot_link(
                ("cannot open shared object file",),
                "the loader cannot find {file}",
                "add its folder to LD_LIBRARY_PATH on every host; mpirun passes that on only with "
                "-x LD_LIBRARY_PATH",
                rf"{ending}: .*?(?P<file>[^\s:]+): cannot open shared",
                fatal=fatal,
            ),
        )
    ),
    _cannot_link(
        ("not found (required by",),
        "{file} is too old: it lacks version {version}",
        "load a newer one, or build on a system as old as the one that runs the program",
        r"^(?!.*(?:[Ww]arn|WARN|Failed to|ignored))"
        r".*?(?P<file>[^\s:]+): version `(?P<version>[^']+)",
    ),
    _cannot_link(
        ("error while loading shared libraries", "symbol lookup error", "relocation error"),
        "the program cannot be linked: {what}",
        "check the program with ldd, and LD_LIBRARY_PATH on every host",
        rf"{_LOADER}: (?P<what>.*)",
        fatal=True,
    ),
    _cannot_link(
        ("raised ModuleNotFoundError",),
        "Python cannot find the module {module}",
        "install it in the environment that the launcher starts on every host",
        r"No module named (?P<module>\S+)",
        depth=Depth.FAULT,
    ),
    Rule(
        "preload_ignored",
        ("from LD_PRELOAD cannot be preloaded",),
        "the loader ignored {file} in LD_PRELOAD",
        "check that the file exists on every host; the program ran without it",
        r"object '(?P<file>[^']*)",
        depth=Depth.HARMLESS,
    ),
    Rule(
        "mixed_libraries",
        nccl("Mismatched NCCL version"),
        "ranks use different versions of the library: rank {one} has {version}, and rank {other} "
        "has {version2}",
        _ONE_BUILD,
        r"rank (?P<one>\d+) version (?P<version>\d+) rank (?P<other>\d+) version (?P<version2>\d+)",
    ),
    Rule(
        "mixed_libraries",
        (
            *nccl("Mismatched NCCL version", "NCCL version mismatch"),
            *("Incompatible NCCL versions", "Bootstrap versions not compatible"),
        ),
        "ranks or programs use different versions of the library",
        _ONE_BUILD,
    ),
    Rule(
        "mixed_libraries",
        nccl(
            *("NCCL library is too old", "NCCL library is not backwards compatible"),
            "compiled with too old version of NCCL",
        ),
        "the program was built with another version of NCCL: {what}",
        "rebuild the program against the library that it loads",
        QUOTE,
    ),
    Rule(
        "mixed_libraries",
        ("device library version does not match", "is not compatible with NVSHMEM version"),
        "the program, NVSHMEM's host library and its plugins are not of one version",
        "put the lib folder of the NVSHMEM that the program was built with first in "
        "LD_LIBRARY_PATH; a PyTorch wheel may bring another",
    ),
    Rule(
        "mixed_libraries",
        ("detected a mismatch in versions between two processes",),
        "the hosts have different versions of Open MPI",
        "install one version on all, or give mpirun the folder of one with --prefix",
    ),
    Rule(
        "wrong_architecture",
        (
            *("no kernel image is available", "invalid device function", "hipErrorNoBinaryForGpu"),
            *("hipErrorInvalidDeviceFunction", "device kernel image is invalid"),
            *("named symbol not found", "invalid kernel file", "No compatible code objects found"),
            *("hipErrorSharedObjectInitFailed", "shared object initialization failed"),
        ),
        "the build has no code for this GPU",
        "rebuild with this GPU's architecture in NVCC_GENCODE or GPU_TARGETS",
        unless=("no_symmetric_kernel",),
    ),
    Rule(
        "internal_check",
        ("ncclSymkGetKernelIndex: unknown",),
        "the library has no kernel for this type and operation in a symmetric window",
        "use ordinary buffers for this call, or set NCCL_WIN_ENABLE=0",
        family="no_symmetric_kernel",
    ),
    Rule(
        "wrong_architecture",
        nccl("exceeds device/fn maxSharedMem"),
        "the library's kernels want more shared memory than this GPU has",
        "use a newer NCCL, which knows this GPU (2.26 or later for the RTX 50 series)",
        depth=Depth.CLUE,
        at_info=True,
        leads_to=("gpu_call_failed", "call_failed", "illegal_access"),
    ),
)
