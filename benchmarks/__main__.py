"""Run benchmarks and print their tables: ``python -m benchmarks [SECTION ...]``."""

import argparse
import importlib

USUAL = ["workload", "akita", "converted", "first"]
SECTIONS = [
    *USUAL,
    "genome",
    "micro_c",
    "sharing",
    "derived",
    "approximation",
    "shapes",
    "targets",
    "bands",
    "cells",
    "enhancement",
    "examples",
    "labels",
    "variants",
    "scaling",
    "device",
    "startup",
    "remote",
    "juicer",
    "lists",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, or some of {', '.join(SECTIONS)}")
    parser.add_argument("--chart", help="where to save the workload's chart")
    arguments = parser.parse_args()
    for section in SECTIONS if arguments.sections == ["all"] else arguments.sections or USUAL:
        print(f"\n## {section}", flush=True)
        options = {"chart": arguments.chart} if section == "workload" else {}
        importlib.import_module(f"benchmarks.{section}").run(**options)
