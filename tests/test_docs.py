"""The manual's examples run, and its tables are complete."""

import re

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


@pytest.mark.parametrize("page", sorted(EXAMPLES))
def test_a_pages_python_runs_from_top_to_bottom(demo, tmp_path, page):
    assert script(EXAMPLES[page] + "\nprint('ran')", cwd=tmp_path).endswith("ran\n")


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
                assert anchor in [h.lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
