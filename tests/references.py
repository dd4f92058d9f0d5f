"""The published pipelines, written with the libraries that they use."""

import astropy.convolution
import numpy as np
import skimage.transform
from cooltools.lib import numutils


def coarsegrain(values, raw, **options):
    """cooltools' function on copies, with a rectangle padded square."""
    side = max(values.shape)
    margins = [(0, side - length) for length in values.shape]
    padded = np.pad(values, margins, constant_values=np.nan)
    result = numutils.adaptive_coarsegrain(padded, np.pad(raw, margins).astype(float), **options)
    return result[: values.shape[0], : values.shape[1]]


def pool(values, height, width):
    blocks = values.reshape(height, values.shape[0] // height, width, values.shape[1] // width)
    return np.nanmean(np.nanmean(blocks, axis=3), axis=1)


def smooth(values, sigma):
    return astropy.convolution.convolve(values, astropy.convolution.Gaussian2DKernel(sigma))


def akita(values, raw, sigma=None, crop=32):
    missing = np.isnan(values)
    cap = np.nanmedian(np.diag(values, 2))
    x = values.copy()
    for offset in (-1, 0, 1):
        numutils.set_diag(x, cap, offset)
    x = np.clip(x, 0, cap)
    x[missing] = np.nan
    x = coarsegrain(x, raw, cutoff=2, max_levels=8)
    x = numutils.observed_over_expected(x, ~np.isnan(x))[0]
    x = numutils.interp_nan(np.clip(np.log(x), -2, 2))
    for offset in (-1, 0, 1):
        numutils.set_diag(x, 0, offset)
    x = smooth(x, sigma) if sigma else x
    x = x[crop:-crop, crop:-crop]
    return x[np.triu_indices(len(x), 2)]


def orca(values, raw, expected, size=250):
    """`expected` is the expected of each pixel."""
    x = pool(coarsegrain(values, raw, cutoff=5, max_levels=12), size, size)
    e = pool(expected, size, size)
    return np.log((x + e.min()) / (e + e.min()))


def corigami(values):
    return np.log1p(skimage.transform.resize(np.nan_to_num(values), (256, 256), anti_aliasing=True))
