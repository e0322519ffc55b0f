"""`kbench doctor`: what this machine can do."""

from importlib.util import find_spec

from kbench import __version__, installation
from kbench.drive.lock import device_lock
from kbench.drive.machine import ask, cached_ceilings, choose_device
from kbench.drive.process import Spawner
from kbench.model.environment import DoctorReport
from kbench.model.options import Options
from kbench.stats.roofline import MATRIX_DTYPES

# Each feature that is no backend or language lists the modules it needs, and how to get them.
_FEATURES: dict[str, tuple[tuple[str, ...], str]] = {
    "compile": (("triton", "cuda.bindings"), "add the extra: kbench-gpu[triton,compile]"),
}
_TELEMETRY = {
    "cuda": (("pynvml",), "install nvidia-ml-py"),
    "rocm": (("amdsmi",), "install ROCm's own amdsmi, from /opt/rocm/share/amd_smi"),
}


def examine(options: Options) -> DoctorReport:
    with Spawner() as spawner:
        environment = choose_device(spawner, options)
        with device_lock(environment):
            ceilings = cached_ceilings(spawner, environment, MATRIX_DTYPES, refresh=True)
            languages = {
                name: ask(spawner, "language_state", environment, name)
                for name in installation.languages()
            }
        backends = ask(spawner, "survey")
    features = dict(_FEATURES)
    if environment.backend in _TELEMETRY:
        features["telemetry"] = _TELEMETRY[environment.backend]
    states = {name: _state(*needs) for name, needs in features.items()}
    return DoctorReport(__version__, backends, environment, languages, states, ceilings)


def _state(modules: tuple[str, ...], remedy: str) -> str:
    try:
        present = all(map(find_spec, modules))
    except ModuleNotFoundError:
        present = False
    return "ready" if present else f"missing; {remedy}"
