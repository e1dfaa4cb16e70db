"""nbval passes a notebook without outputs unchecked, so these look at what is stored."""

import re
from pathlib import Path

import nbformat
import pytest
import yaml

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted((ROOT / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(r"(?<![\w.])/(home|Users|root|tmp|work|var|opt|mnt)/|site-packages")
MYST = re.compile(r"\{[\w:-]+\}`|^\s*(```+\s*\{|:::)|^\(.*\)=$", re.M)


@pytest.fixture(params=CHAPTERS, ids=lambda path: path.stem)
def cells(request):
    notebook = nbformat.read(request.param, as_version=4)
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    return notebook.cells


def tagged(cells, tag):
    return [cell for cell in cells if tag in cell.metadata.get("tags", ())]


def texts(cell):
    for output in cell.get("outputs", ()):
        yield output.get("text") or output.get("data", {}).get("text/plain", "")


def test_it_was_run_from_top_to_bottom_without_noise(cells):
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]


def test_nbval_has_a_computed_number_to_check(cells):
    ignored = tagged(cells, "nbval-ignore-output")
    checked = [text for cell in cells if cell not in ignored for text in texts(cell)]
    assert any(re.search(r"\d", text) for text in checked)


def test_it_holds_nothing_of_the_machine(cells):
    for cell in cells:
        assert not {"papermill", "execution"} & set(cell.metadata)
        assert not MACHINE_PATH.search("\n".join([cell.source, *texts(cell)]))


def test_its_prose_is_plain_markdown(cells):
    written = [cell.source for cell in cells if cell.cell_type == "markdown"]
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", ())]
    computed = [data["text/markdown"] for data in outputs if "text/markdown" in data]
    assert not [text for text in written + computed if MYST.search(text)]
    assert any(re.search(r"\d", text) for text in computed)


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_its_title_has_the_number_that_commands_use(path):
    title = nbformat.read(path, as_version=4).cells[0].source.splitlines()[0]
    assert re.fullmatch(rf"# {int(path.stem[:2])}\. .*\?", title)


def test_it_has_parameters_and_solved_exercises(cells):
    assert len(tagged(cells, "parameters")) == 1
    solutions = tagged(cells, "solution")
    assert len(solutions) >= 2
    assert all(cell.outputs and "hide-cell" in cell.metadata.tags for cell in solutions)


def test_every_page_is_in_the_contents():
    toc = yaml.safe_load((ROOT / "_toc.yml").read_text())
    listed = {toc["root"], *(page["file"] for part in toc["parts"] for page in part["chapters"])}
    pages = [*CHAPTERS, *(ROOT / "book").glob("*.md")]
    assert {f"{path.parent.name}/{path.stem}" for path in pages} <= listed


def test_every_public_name_is_on_the_api_page():
    import mmm_lib

    documented = re.findall(r"auto\w+:: (\w+)", (ROOT / "book" / "api.md").read_text())
    assert set(mmm_lib.__all__) <= set(documented)
