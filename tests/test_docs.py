"""The manual's examples run, and its tables are complete."""

import os
import re

import cooler
import pytest

from hicserve import errors, transforms
from hicserve.app.settings import Settings
from tests.servers import ROOT, script

PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
EXAMPLES = {
    name: "\n".join(blocks)
    for name, path in PAGES.items()
    if (blocks := re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL))
}


def printed_by(code, folder):
    environment = os.environ | {"TMPDIR": str(folder), "OMP_NUM_THREADS": "1"}
    return script(code + "\nprint('ran')", cwd=folder, env=environment)


@pytest.mark.parametrize("page", sorted(set(EXAMPLES) - {"tutorial.md"}))
def test_a_pages_python_runs_from_top_to_bottom(demo, tmp_path, page):
    assert printed_by(EXAMPLES[page], tmp_path).endswith("ran\n")


def test_the_tutorials_model_learns(demo, tmp_path):
    printed = printed_by(EXAMPLES["tutorial.md"], tmp_path)
    assert float(re.search(r"Pearson on chr3: (\S+)", printed)[1]) > 0.5
    assert cooler.Cooler(str(tmp_path / "predicted.cool")).binsize == 8000


def test_the_tutorial_runs_on_the_files_that_it_downloads(shared, tmp_path):
    text = PAGES["tutorial.md"].read_text()
    (tmp_path / "data").mkdir()
    for name in re.findall(r"curl .*/(.*)", text):
        (tmp_path / "data" / name).symlink_to(next(shared.glob(f"*/{name}")))
    _, *later = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    first = re.search(r"```py\n(.*?)```", text, re.DOTALL)[1]
    code = "\n".join([first, *later]).replace("range(4)", "range(1)")
    assert re.search(r"Pearson on chrXVI: -?0\.\d\d", printed_by(code, tmp_path))


def test_every_flag_error_and_step_is_documented():
    manual = "".join(path.read_text() for path in PAGES.values())
    flags = [name.replace("_", "-") for name in Settings.model_fields if name != "paths"]
    codes = [f"`{kind.code}`" for kind in vars(errors).values() if hasattr(kind, "code")]
    steps = [f"`{kind.__name__}(" for kind in transforms.Step.__subclasses__()]
    assert [name for name in [*flags, *codes, *steps] if name not in manual] == []


def test_links_lead_somewhere():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [h.lower().replace(" ", "-").replace(".", "") for h in headings], (
                    page.name,
                    anchor,
                )
