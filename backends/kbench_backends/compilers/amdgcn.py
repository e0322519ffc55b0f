"""Reads the assembly that LLVM writes for AMD GPUs."""

import re
from dataclasses import dataclass, replace

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import mix

_INSTRUCTION = re.compile(r"^[ \t]+([a-z][a-z0-9]*_\w+)(.*)$", re.MULTILINE)
_SPILL = re.compile(r"; (\d+)-byte (?:Folded )?Spill")
_WIDTH = re.compile(r"_(?:[us]?(byte)|[us]?(short)|dword(?:x(\d))?|[biu](\d+))(?:_|$)")

_classify = mix.Classifier(
    {
        "matrix": r"v_(mfma|smfmac|wmma|swmmac)_\w+",
        "atomic": r"\w+_atomic_\w+ ds_(pk_)?(add|sub|rsub|inc|dec|min|max|and|or|xor|mskor)_\w+"
        r" ds_(cmpst|cmpstore|wrxchg|storexchg)\w+",
        "conversion": r"[vs]_cvt_\w+",
        # Lane shuffles borrow the shared memory's crossbar but touch no memory.
        "vector": r"ds_(swizzle|b?permute)_\w+ v_\w+",
        "shared_memory": r"ds_\w+",
        "private_memory": r"scratch_\w+",
        "global_memory": r"(global|t?buffer)_(load|store)_\w+ image_\w+ tensor_(load|store)\w*",
        "generic_memory": r"flat_\w+",
        "constant_memory": r"s_(buffer_)?load_\w+",
        "barrier": r"s_barrier\w*",
        "branch": r"s_c?branch\w* s_(setpc|swappc|call)_\w+",
        "control": r"s_(wait|endpgm|nop|sleep|setprio|sendmsg|delay|clause|trap|code_end)\w*"
        r" s_(inst_prefetch|set_inst|icache|dcache|setreg|denorm|round_mode|sethalt)\w*"
        r" (buffer|global)_(wb|inv|gl\d_inv)\w*",
        "scalar": r"s_\w+",
    }
)


@dataclass(frozen=True)
class Allocation:
    """What a kernel asks of the hardware for each wave. That can be more than it uses."""

    registers: int
    scalar_registers: int
    wave_size: int
    is_wgp: bool


def with_assembly(report: KernelReport, assembly: str, symbol: str) -> KernelReport:
    """Add the figures of one kernel of a module. Only static shared memory is counted."""
    functions = _reachable(assembly, symbol)
    if not functions:
        return report
    listing = "\n".join(functions)
    metadata = _metadata(assembly, symbol)
    private = metadata.get("private_segment_fixed_size")
    classes = _classes(listing, may_use_scratch=private != 0)
    sizes = [int(size) for size in re.findall(r"; codeLenInByte = (\d+)", listing)]
    widths = [_width(opcode) for opcode, kind in classes if kind == "global_memory"]
    return replace(
        report,
        listing=listing,
        registers=metadata.get("vgpr_count"),
        scalar_registers=metadata.get("sgpr_count"),
        spill_bytes=_spill_bytes(listing, private, metadata.get("vgpr_spill_count")),
        shared_bytes=metadata.get("group_segment_fixed_size"),
        private_bytes=private,
        code_bytes=sum(sizes) if len(sizes) == len(functions) else None,
        instructions=len(classes),
        mix=mix.count(kind for _, kind in classes),
        widest_global_access_bytes=max(filter(None, widths), default=None),
    )


def allocation(listing: str) -> Allocation | None:
    """Read a report's listing. Only its kernel has these lines, not the functions that it calls."""
    counts = dict(re.findall(r"^; Num([SV])GPRsForWavesPerEU: (\d+)$", listing, re.MULTILINE))
    if len(counts) < 2:
        return None
    wave_size = 32 if ".amdhsa_wavefront_size32 1" in listing else 64
    is_wgp = ".amdhsa_workgroup_processor_mode 1" in listing
    return Allocation(int(counts["V"]), int(counts["S"]), wave_size, is_wgp)


def kernel_symbols(assembly: str) -> list[str]:
    return re.findall(r"^\s*\.amdhsa_kernel (\S+)", assembly, re.MULTILINE)


def _function(assembly: str, symbol: str) -> str | None:
    """Return a function's text, from its label to the end of the compiler's comments on it."""
    body = rf"^{re.escape(symbol)}:.*?^\.Lfunc_end\d+:"
    summary = r"(?:(?:\n[ \t][^\n]*)*(?:\n;[^\n]*)+)?"
    match = re.search(body + summary, assembly, re.MULTILINE | re.DOTALL)
    return match[0] + "\n" if match else None


def _reachable(assembly: str, symbol: str) -> list[str]:
    """Return the text of a kernel and of each function that it calls."""
    defined = set(re.findall(r"^\s*\.type\s+(\S+),@function", assembly, re.MULTILINE))
    symbols, functions = [symbol], []
    for name in symbols:
        if text := _function(assembly, name):
            functions.append(text)
            called = dict.fromkeys(re.findall(r"([\w.$]+)@(?:gotpc)?rel(?:32|64)", text))
            symbols += [other for other in called if other in defined and other not in symbols]
    return functions


def _metadata(assembly: str, symbol: str) -> dict[str, int]:
    for entry in assembly.partition("amdhsa.kernels:")[2].split("\n  - ")[1:]:
        figures = dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)$", entry, re.MULTILINE))
        if figures.get("symbol", "").strip("'\"") == f"{symbol}.kd":
            return {key: int(value) for key, value in figures.items() if value.isdigit()}
    return {}


def _spill_bytes(listing: str, private: int | None, spilled_registers: int | None) -> int | None:
    """Count bytes spilt to memory. LLVM's own count includes moves to accumulation registers."""
    if private == 0:
        return 0
    if stores := _SPILL.findall(listing):
        return sum(map(int, stores))
    if "; %bb." in listing or spilled_registers == 0:  # Commented assembly marks every spill.
        return 0
    return None if spilled_registers is None else 4 * spilled_registers


def _classes(listing: str, may_use_scratch: bool) -> list[tuple[str, str]]:
    scratch = _scratch_descriptor(listing) if may_use_scratch else None
    classes = []
    for opcode, operands in _INSTRUCTION.findall(listing):
        is_scratch = scratch is not None and opcode.startswith("buffer_") and scratch in operands
        classes.append((opcode, "private_memory" if is_scratch else _classify(opcode)))
    return classes


def _scratch_descriptor(listing: str) -> str | None:
    """Find the registers by which older GPUs reach private memory with global memory's opcodes."""
    if ".amdhsa_user_sgpr_private_segment_buffer 1" not in listing or "\tscratch_" in listing:
        return None
    if spill := re.search(r"buffer_store\w+ .*(s\[\d+:\d+\]).* Spill", listing):
        return spill[1]
    # The prologue adds the wave's offset to the descriptor's base.
    for low in map(int, re.findall(r"s_add_u32 s(\d+), s\1, s\d+", listing)):
        if low % 4 == 0 and f"s_addc_u32 s{low + 1}, s{low + 1}, 0\n" in listing:
            return f"s[{low}:{low + 3}]"
    return None


def _width(opcode: str) -> int | None:
    match = _WIDTH.search(opcode)
    if match is None:
        return None
    byte, short, dwords, bits = match.groups()
    return 1 if byte else 2 if short else int(bits) // 8 if bits else 4 * int(dwords or 1)
