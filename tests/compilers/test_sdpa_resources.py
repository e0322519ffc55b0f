"""On an H100, the Triton attention has no spill, no serialised wgmma and no register race."""

import re

import pytest

from benchmarks.sdpa_resources import faults
from benchmarks.wgmma_races import races
from tests.support import kbench, rows

# Each spills or is serialised if one of the kernels' precautions is removed.
HARDEST = [
    "t5-base-position-bias",
    "shared-bias[dim=128,dtype=bfloat16]",
    "head-dim[dim=80]",
    "kernelbench-l1-p97[dtype=bfloat16]",
]


def test_the_hardest_cases_compile_cleanly(tmp_path, subtests):
    chosen = [f"--case={case}" for case in HARDEST]
    options = "--impl=triton", "--target=sm_90", "--json", "--out", str(tmp_path)
    found = rows(kbench("compile", "sdpa", *chosen, *options))
    assert {row["case"] for row in found if row["kernels"]} == set(HARDEST)
    for row in found:
        for kernel in row["kernels"]:
            with subtests.test(f"{row['case']}, {kernel['name']}"):
                assert not {kind: why for kind, why in faults(kernel, tmp_path).items() if why}
                # Only the last wgmma of a group names gsb0. Serialised, each is a group of its own.
                wgmmas = re.findall(r"HGMMA.*", (tmp_path / kernel["listing"]).read_text())
                assert any("gsb0" not in wgmma for wgmma in wgmmas)


FIRST = "HGMMA.64x16x16.F32.BF16 R24, R40, gdesc[UR4], R24, gsb0"
SECOND = "HGMMA.64x16x16.F32.BF16 R24, R44, gdesc[UR4], R24, gsb0"
WAIT_FOR_ALL, WAIT_FOR_OLDER = (f"WARPGROUP.DEPBAR.LE gsb0, 0x{left}" for left in (0, 1))
LOOP = "@P0 BRA `(.L_x_0)"


@pytest.mark.parametrize(
    ("code", "racing"),
    [
        ([FIRST, "MOV R23, R32", "MOV R39, R44", WAIT_FOR_ALL, "MOV R24, R40"], []),
        ([FIRST, "FMUL R2, R31, R3", WAIT_FOR_ALL], ["FMUL R2, R31, R3"]),
        ([FIRST, SECOND, WAIT_FOR_OLDER, "MOV R40, RZ", "MOV R47, RZ"], ["MOV R47, RZ"]),
        ([FIRST.removesuffix(", gsb0"), WAIT_FOR_ALL, "MOV R40, RZ"], ["MOV R40, RZ"]),
        ([".L_x_0:", "MOV R40, RZ", FIRST, LOOP, WAIT_FOR_ALL], ["MOV R40, RZ"]),
        ([".L_x_0:", "MOV R40, RZ", FIRST, WAIT_FOR_ALL, LOOP], []),
        ([FIRST, LOOP, WAIT_FOR_ALL, ".L_x_0:", "MOV R24, RZ"], ["MOV R24, RZ"]),
        ([FIRST, "BRA `(.L_x_0)", "MOV R24, RZ", ".L_x_0:", WAIT_FOR_ALL], []),
    ],
)
def test_a_race_is_found_on_any_path(code, racing):
    lines = (line if line.endswith(":") else f"  /*0a10*/  {line} ;" for line in code)
    assert races("\n".join(lines)) == racing
