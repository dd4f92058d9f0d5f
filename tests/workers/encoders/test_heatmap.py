"""PNG images."""

import io

import numpy as np
from PIL import Image

from tests.servers import request

WINDOW = {"sample": "wildtype", "region": "chr1:0-2048000", "resolution": 4000}


def picture(client, **query):
    image = Image.open(
        io.BytesIO(request(client, "/v1/matrix", format="png", **WINDOW | query).body)
    )
    return np.asarray(image.convert("RGB")), image.text


def test_contacts_run_from_white_to_black_with_masked_bins_in_grey(client):
    values = client.fetch(**WINDOW)
    colours, facts = picture(client, vmin=1e-4, vmax=0.05)
    assert facts == {"scale": "log", "vmin": "0.0001", "vmax": "0.05"}
    for where, colour in ((np.isnan(values), 190), (values == 0, 255), (values > 0.05, 0)):
        assert where.any()
        assert (colours[where] == colour).all()
    assert request(client, "/v1/matrix", format="png", vmin=0, **WINDOW).status == 422


def test_log_ratios_diverge(client):
    colours, facts = picture(client, transform="akita")
    assert facts["scale"] == "diverging"
    assert float(facts["vmin"]) == -float(facts["vmax"])
    values, (red, _, blue) = (
        client.fetch(**WINDOW, transform="akita"),
        colours[np.triu_indices(448, 2)].T,
    )
    assert (red > blue)[values > 0.1].all()
    assert (red < blue)[values < -0.1].all()
