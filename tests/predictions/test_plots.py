"""What a plot shows, and where."""

import matplotlib.figure
import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg

import hicserve
from hicserve import Region, errors

VALUES = np.arange(1.0, 17).reshape(4, 4)


def plot(*arguments, **options):
    figure = matplotlib.figure.Figure()
    FigureCanvasAgg(figure)
    return hicserve.plot(*arguments, ax=figure.subplots(), **options)


def shown_at(ax, row, column):
    """The value under the pointer at these base pairs."""
    event = MouseEvent("", ax.figure.canvas, *ax.transData.transform((column, row)))
    return ax.images[0].get_cursor_data(event)


@pytest.mark.parametrize("strand", "+-")
def test_pixels_and_tracks_lie_at_their_coordinates(strand):
    step = -1 if strand == "-" else 1
    upper, track = VALUES[::step, ::step], np.arange(8)[::step]
    region = Region("chr$1$", 2_000_000, 2_350_001, strand)  # the last bin is short
    options = {"tracks": {"a$^$": track}, "labels": ["p", "t"], "resolution": "100kb"}
    ax = plot(upper, region, lower=-upper, **options)
    ax.figure.canvas.draw()
    assert shown_at(ax, 2_050_000, 2_290_000) == step * VALUES[0, 2]
    assert shown_at(ax, 2_290_000, 2_050_000) == -step * VALUES[2, 0]
    assert shown_at(ax, 2_350_000, 2_350_000) == VALUES[3, 3]
    bar, below = ax.child_axes
    places, heights = below.lines[0].get_data()
    middles = (places[1:] + places[:-1]) / 2
    assert ((middles - 2_000_000) // 50_000 == heights[:-1]).all()
    assert below.get_xlim() == ax.get_xlim() == (2_000_000, 2_400_000)[::step]
    np.testing.assert_allclose(below.bbox.intervalx, ax.bbox.intervalx)
    assert below.get_xlabel() == ax.get_ylabel() == "chr$1$ (Mb)"
    assert "2.2" in [label.get_text() for label in below.get_xticklabels()]
    assert bar.get_ylim() == ax.images[0].get_clim()


def test_a_pair_has_its_own_axes():
    ax = plot(VALUES[:2], ("chr1:0-20k", "chr2:1M-1.04M"))
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("chr1 (kb)", "chr2 (Mb)")
    assert shown_at(ax, 15_000, 1_005_000) == 5


def test_colours_suit_the_values_and_zero_is_not_masked():
    contacts = np.array([[1000, 1, 0], [1, 2, np.nan], [0, np.nan, 1]])
    image = plot(contacts, "c:0-3").images[0]
    colours = image.to_rgba(image.get_array())
    assert type(image.norm).__name__ == "LogNorm"
    assert (colours[0, 2].tolist(), colours[1, 2].tolist()) == ([1] * 4, [0.75] * 3 + [1])
    low, high = plot(VALUES - 5, "c:0-4").images[0].get_clim()
    assert low == -high < 0
    assert plot(VALUES, "c:0-4", vmin=2, vmax=3).images[0].get_clim() == (2, 3)
    for flat in (0, 5, np.nan):
        for scale in ("log", "linear", "diverging"):
            low, high = plot(np.full((2, 2), flat), "c:0-2", scale=scale).images[0].get_clim()
            assert low < high


@pytest.mark.parametrize(
    ("matrix", "region", "options", "message"),
    [
        (VALUES[None], "c:0-4", {}, r"not \(1, 4, 4\)"),
        (VALUES, "c:0-4", {"lower": VALUES[:3]}, r"\(4, 4\), but lower is \(3, 4\)"),
        (VALUES, ("c:0-4", "c:4-8"), {"lower": VALUES}, "on the diagonal"),
        (VALUES, "c:0-60", {"resolution": 10}, "6 bins of 10 bp, but the matrix has 4"),
        (VALUES, "c", {}, "where 'c' ends"),
        (VALUES, "c:0-4", {"tracks": {"t": VALUES}}, "one vector"),
        (VALUES, "c:0-4", {"scale": "log", "vmin": 0}, "positive"),
    ],
)
def test_what_cannot_be_placed_is_refused(matrix, region, options, message):
    with pytest.raises(errors.InvalidRequestError, match=message):
        plot(matrix, region, **options)
