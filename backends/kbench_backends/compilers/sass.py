"""Reads what NVIDIA's tools print: nvdisasm's listings, ptxas's log and cuobjdump's summary."""

import re
from dataclasses import replace

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import mix

_INSTRUCTION_BYTES = 16  # Every instruction has had this size since Volta.
_INSTRUCTION = re.compile(r"^\s*/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)", re.MULTILINE)
# After the last real instruction come a branch to itself and NOPs up to the section's alignment.
_TRAP_LOOP = re.compile(r"^(\.L\w+):\n\s*/\*\w+\*/\s+BRA `\(\1\)\s*;", re.MULTILINE)
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
_BULK_COPIES = ("UTMALDG", "UTMASTG", "UBLKCP")

_classify = mix.Classifier(
    {
        "matrix": r"[BDHIOQ]G?MMA UTC[A-Z]*MMA",
        "atomic": r"ATOM[GS]? RED(G|AS)? SUATOM SURED UTMAREDG UBLKRED UTCATOMSWS",
        "global_memory": r"LDG STG LDGSTS LDGMC UTMALDG UTMASTG UTMAPF UBLKCP UBLKPF"
        r" TEX TLD4? TXD SULD SUST",
        "shared_memory": r"LDSM? STSM? STAS LDTM? STTM? UTCCP UTCSHIFT",
        "private_memory": r"LDL STL",
        "constant_memory": r"U?LDC LDCU",
        "generic_memory": r"LD ST",
        "barrier": r"BAR SYNCS UCGABAR_\w+ UTCBAR ARRIVES",
        "branch": r"BRA BRXU? JMP JMXU? CALL RET BREAK",
        "conversion": r"U?[FI]2[FI]P? F2IP U?FRND",
        "control": r"EXIT NOP BSSY BSYNC BMOV BPT YIELD KILL NANOSLEEP WARPSYNC WARPGROUP(SET)?"
        r" DEPBAR LDGDEPBAR MEMBAR ERRBAR CGAERRBAR FENCE CCTL[LT]? UCCTL ENDCOLLECTIVE ACQBULK"
        r" ACQSHMINIT PREEXIT USETMAXREG USETSHMSZ UTMACMDFLUSH UTMACCTL UVIRTCOUNT PMTRIG"
        r" UGETNEXTWORKID",
        # The uniform datapath runs once per warp, like AMD's scalar unit.
        "scalar": r"U(BMSK|BREV|CLEA|FLO|IABS|IADD3?|IMAD|IMNMX|ISETP|LEA|LEPC|LOP3?|LOP32I|MOV)"
        r" U(P2UR|PLOP3|POPC|PRMT|PSETP|R2UP|SEL|SGXT|SH[FLR]|VIADD|VIMNMX)"
        r" UF(ADD|FMA|MUL|MNMX|SEL|SETP?) R2UR S2UR CS2UR VOTEU C?REDUX",
        "vector": r"[FDH](ADD|MUL|FMA|MNMX|SETP?)[23]?(_?32I)? FSEL FCHK FSWZADD FHADD FHFMA MUFU"
        r" I(ABS|ADD3?|ADD32I|MAD|MNMX|MUL|MUL32I|SCADD|SETP|DP|DP4A) VI(ADD|ADDMNMX|MNMX3?)"
        r" VABSDIFF4? VHMNMX LEA LOP3? LOP32I PLOP3 PSETP SH[FLR] BMSK BREV FLO POPC SGXT PRMT SEL"
        r" MOV(32I|M)? SHFL VOTE MATCH ELECT P2R R2P S2R CS2R B2R R2B LEPC RPCMOV QSPC",
    }
)


def section(listing: str, symbol: str) -> str | None:
    """One kernel's part of a module's listing, with the functions that it calls."""
    for part in re.split(r"^(?=//-{5,} )", listing, flags=re.MULTILINE):
        if re.match(rf"//-+ \.text\.{re.escape(symbol)} ", part):
            return part.rstrip() + "\n"
    return None


def with_listing(report: KernelReport, listing: str) -> KernelReport:
    opcodes = _opcodes(listing)
    if not opcodes:
        return replace(report, listing=listing)
    return replace(
        report,
        listing=listing,
        instructions=len(opcodes),
        code_bytes=len(opcodes) * _INSTRUCTION_BYTES,
        mix=mix.count(_classify(opcode[0]) for opcode in opcodes),
        widest_global_access_bytes=_widest_access(opcodes),
    )


def with_ptxas_log(report: KernelReport, log: str, symbol: str) -> KernelReport:
    """Add the figures of `ptxas -v`, the one tool that tells spills from the rest of the stack."""
    for entry in log.split("Compiling entry function ")[1:]:
        if not entry.startswith(f"'{symbol}'"):
            continue
        used = re.search(r"Used (\d+) registers.*", entry)
        frame = _number(r"(\d+) bytes stack frame", entry)
        # The functions that this kernel calls are listed under it.
        spills = re.findall(r"(\d+) bytes spill stores", entry)
        if used is None or not spills:
            break
        return replace(
            report,
            registers=int(used[1]),
            spill_bytes=sum(map(int, spills)),
            shared_bytes=_number(r"(\d+) bytes smem", used[0]) or 0,  # ptxas omits a zero.
            private_bytes=_number(r"(\d+) bytes cumulative stack", used[0]) or frame,
            barriers=_number(r"used (\d+) barriers", used[0]),
        )
    return report


def with_resource_usage(report: KernelReport, usage: str, symbol: str) -> KernelReport:
    """Add the figures of `cuobjdump -res-usage`."""
    line = re.search(rf"Function {re.escape(symbol)}:\n(.*)", usage)
    figures = {key: int(n) for key, n in re.findall(r"(\w+):(\d+)", line[1] if line else "")}
    if not {"REG", "SHARED"} <= figures.keys():
        return report
    private = figures["STACK"] + figures.get("LOCAL", 0) if "STACK" in figures else None
    # From sm_90 on, a non-zero figure includes the KiB that the driver keeps for itself.
    reserved = 1024 if (_number(r"sm_(\d+)", report.target) or 0) >= 90 else 0
    shared = figures["SHARED"]
    return replace(
        report,
        registers=figures["REG"],
        spill_bytes=0 if private == 0 else None,
        shared_bytes=shared - reserved if shared >= reserved else shared,
        private_bytes=private,
    )


def uses_tensor_memory(listing: str) -> bool:
    return re.search(r"\b(UTCATOMSWS|UTC[A-Z]*MMA|LDTM|STTM)\b", listing) is not None


def _opcodes(listing: str) -> list[list[str]]:
    """Each instruction's name and modifiers, without the padding at the end."""
    for loop in _TRAP_LOOP.finditer(listing):
        if set(_INSTRUCTION.findall(listing, loop.end())) <= {"NOP"}:
            listing = listing[: loop.start()]
            break
    return [opcode.split(".") for opcode in _INSTRUCTION.findall(listing)]


def _widest_access(opcodes: list[list[str]]) -> int | None:
    if any(name in _BULK_COPIES for name, *_ in opcodes):
        return None  # The size of a bulk copy is not in the instruction.
    widths = (
        next((_WIDTHS[word] for word in modifiers if word in _WIDTHS), 4)
        for name, *modifiers in opcodes
        if name in ("LDG", "STG", "LDGSTS")
    )
    return max(widths, default=None)


def _number(pattern: str, text: str) -> int | None:
    match = re.search(pattern, text)
    return int(match[1]) if match else None
