"""The demo's maps are coolers like any others."""

import cooler
import cooltools
import numpy as np

from hicserve.workers.demo.writers import write_cooler


def test_cooler_and_cooltools_take_a_demo_map_with_their_defaults(tmp_path):
    path, (rows, columns) = tmp_path / "x.mcool", np.triu_indices(9)
    write_cooler(path, {"chr1": 90}, 10, (rows, columns, rows + 1), np.ones(9))
    assert cooler.fileops.is_multires_file(str(path))
    _, coverage = cooltools.coverage(cooler.Cooler(f"{path}::/resolutions/10"))
    assert coverage[0] == 7  # without two diagonals
