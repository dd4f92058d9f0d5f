"""Our page, and the real HiGlass viewer, in headless Chromium."""

import functools
import http.server
import io
import json
import shutil
import threading
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import hicserve
from tests.servers import Served, eventually, run

HOSTILE = '<img src=x onerror="window.hacked=1">&amp;'


@pytest.fixture
def page(chromium):
    with sync_playwright() as playwright:
        flags = [
            "--enable-unsafe-swiftshader",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        opened = browser.new_page(viewport={"width": 1280, "height": 800})
        expect.set_options(timeout=30_000)
        yield opened
        browser.close()


def coloured_share(target):
    pixels = np.asarray(Image.open(io.BytesIO(target.screenshot())).convert("RGB")).astype(int)
    return np.mean(pixels[..., 0] - pixels[..., 2] > 60)


def test_choosing_zooming_comparing_and_an_error(page, demo, tmp_path):
    shutil.copy(demo / "replicate.mcool", tmp_path / f"zz {HOSTILE}.mcool")
    faults, asked = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: asked.append(sent.url))

    def view():
        expect(page.locator("#panels")).to_have_attribute("aria-busy", "false")
        return parse_qs(urlsplit(page.url).query)

    with hicserve.launch([demo, tmp_path], workers=1) as client:
        page.goto(client.url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("was not accepted")).to_be_visible()
        page.get_by_label("Token").fill(client.token)
        page.keyboard.press("Enter")
        assert view()["sample"] == ["cohesin_depleted"]
        assert coloured_share(page.locator("canvas")) > 0.1

        page.locator("#search").fill("wild")
        expect(page.locator("#samples li")).to_have_count(1)
        page.get_by_role("checkbox", name="wildtype").check()
        page.get_by_label("Region").fill("chr2:4M-6M")
        page.keyboard.press("Enter")
        assert view()["sample"] == ["cohesin_depleted", "wildtype"]
        canvas = page.locator("canvas").last
        canvas.press("+")
        assert view()["region"] == ["chr2:4,500,000-5,500,000"]
        canvas.press("ArrowRight")
        assert view()["region"] == ["chr2:4,752,000-5,752,000"]

        page.reload()
        (region,) = view()["region"]
        expected = client.fetch("wildtype", region, resolution=4000)
        canvas.hover(position={"x": 62.5, "y": 26.5})
        readout = page.locator(".readout").last.inner_text()
        assert readout.startswith("chr2:4,752,000")
        assert float(readout.split()[-1]) == pytest.approx(expected[0, 0], rel=1e-3)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download npy").last.click()
        np.testing.assert_array_equal(np.load(download.value.path()), expected)
        environment = {"HICSERVE_TOKEN": client.token, "PATH": "/usr/bin:/bin"}
        run("sh", "-c", page.locator("#curl").inner_text(), cwd=tmp_path, env=environment)
        np.testing.assert_array_equal(np.load(tmp_path / "matrix2.npy"), expected)

        for preset in ("oe", "akita", "orca", "corigami"):
            page.get_by_label("Preset").select_option(preset)
            assert view()["transform"] == [preset]
            expect(page.locator(".problem:visible")).to_have_count(0)
        page.get_by_role("checkbox", name=HOSTILE).check()
        page.get_by_label("Region").fill(HOSTILE)
        page.keyboard.press("Enter")
        view()
        expect(page.locator(".problem").last).to_contain_text(f"No chromosome '{HOSTILE}'")
        expect(page.locator(".name").last).to_have_text(f"zz {HOSTILE}")
        assert page.locator("img").count() == 0
        assert not faults
        assert all(
            url.startswith((client.url, "blob:", "data:")) and client.token not in url
            for url in asked
        )


@pytest.mark.timeout(300)
def test_the_higlass_viewer_draws_our_tiles(page, demo, tmp_path):
    if shutil.which("npm") is None:
        pytest.skip("npm is not installed.")
    for package in ("higlass@1.13.6", "react@17", "react-dom@17", "pixi.js@6"):
        archive = run("npm", "pack", "--silent", package, cwd=tmp_path, timeout=200).stdout.split()[
            -1
        ]
        name = package.partition("@")[0]
        (tmp_path / name).mkdir()
        run("tar", "xf", archive, "-C", name, "--strip-components=1", cwd=tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{site.server_port}"
        with Served(demo, "--cors-origin", origin) as server:
            track = {"type": "heatmap", "server": f"{server.url}/api/v1", "tilesetUid": "wildtype"}
            view = {"uid": "v", "initialXDomain": [14e6, 18e6], "tracks": {"center": [track]}}
            config = {
                "editable": False,
                "views": [view | {"layout": {"w": 12, "h": 12, "x": 0, "y": 0}}],
            }
            (tmp_path / "index.html").write_text(f"""<meta charset="utf-8">
                <link rel="stylesheet" href="higlass/dist/hglib.css">
                <div id="map" style="width: 700px; height: 700px"></div>
                <script src="react/umd/react.production.min.js"></script>
                <script src="react-dom/umd/react-dom.production.min.js"></script>
                <script src="pixi.js/dist/browser/pixi.min.js"></script>
                <script src="higlass/dist/hglib.min.js"></script>
                <script>
                    const map = document.getElementById("map");
                    hglib.viewer(map, {json.dumps(config)}, {{bounded: true}});
                </script>""")
            page.goto(origin)
            eventually(lambda: coloured_share(page.locator("#map")) > 0.1, 60)
            page.screenshot(path=tmp_path / "higlass.png")
        site.shutdown()
