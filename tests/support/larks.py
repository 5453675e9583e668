"""Writes the manual and the simulator of Lark, a small accelerator, from one table of instructions."""

import subprocess

STATE = """uint8_t DRAM[262144];
int16_t VB[4][4][8];
uint32_t base;
"""
_EACH = "for (int r = 0; r <= len; r++)\n  for (int c = 0; c < {}; c++)\n    "
_MOVE = {"b": 2, "off": 8, "len": 2}
LOAD = _EACH.format(8) + "VB[b][r][c] = DRAM[base + off + 16 * r + 2 * c] | DRAM[base + off + 16 * r + 2 * c + 1] << 8;"
STORE = _EACH.format(16) + "DRAM[base + off + 16 * r + c] = VB[b][r][c / 2] >> 8 * (c % 2);"
INSTRUCTIONS = {"SETBASE": ({"addr": 18}, "base = addr;"), "LD": (_MOVE, LOAD), "ST": (_MOVE, STORE)}
"""Each has its fields, with their widths, and its C."""
_MAIN = """int main(int count, char **paths) {{
  FILE *program = fopen(paths[1], "rb"), *image = fopen(paths[2], "r+b");
  size_t size = fread(DRAM, 1, sizeof DRAM, image);
  for (uint32_t word; fread(&word, 4, 1, program);)
    switch (word >> 24) {{ {cases} default: return 1; }}
  rewind(image);
  fwrite(DRAM, 1, size, image);
  return fclose(image);
}}"""
_TARGET = """format = 1
manual = { paths = ["lark.md"] }
probe = { route = "accelerator" }
device = { driver = "command", command = ["./lark", "{program}", "{memory}"], evidence = "simulator" }
"""


def written(folder, instructions, simulated=None):
    """The target file. `simulated` has the C of those in which the simulator departs from the manual."""
    manual, cases = f"# Lark\n\n## State\n\n```c\n{STATE}```\n\n## Instructions\n", ""
    for opcode, (name, (fields, code)) in enumerate(instructions.items()):
        rows, decoding, low = "", "", 0
        for field, bits in fields.items():
            rows = f"| {low + bits - 1}:{low} | {field} | operand |\n{rows}"
            decoding += f"int {field} = word >> {low} & {2**bits - 1};"
            low += bits
        manual += (
            f"\n### {name}\n\nOne of Lark's instructions.\n\nSyntax: `{name} {', '.join(fields)}`\n\n"
            f"| Bits | Field | Value |\n|--|--|--|\n| 31:24 | opcode | {opcode:#04x} |\n| 23:{low} | reserved | 0 |\n"
            f"{rows}\n```c\n{code}\n```\n"
        )
        cases += f"case {opcode}: {{ {decoding} {(simulated or {}).get(name, code)} }} break;\n"
    headers = "".join(f"#include <{name}.h>\n" for name in ("assert", "stdint", "stdio"))
    (folder / "lark.md").write_text(manual)
    (folder / "lark.c").write_text(headers + STATE + _MAIN.format(cases=cases))
    (folder / "lark.toml").write_text(_TARGET)
    subprocess.run(["cc", "-O1", "-fwrapv", "-o", "lark", "lark.c"], cwd=folder, check=True)
    return folder / "lark.toml"
