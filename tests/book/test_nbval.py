import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from mmm_lib.batch.chapter import Chapter

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
CELLS = [
    "import pandas as pd\nfrom mmm_lib.notebook import glue, table\nr = 959 / 1000",
    "print(r)",
    "glue('The correlation is {r}.', r=r)",
    "table(pd.DataFrame({'r': [r]}), 'Scores.')",
]


def test_nbval_fails_on_a_changed_number_however_it_is_shown(tmp_path):
    shutil.copy(NOTEBOOKS / "conftest.py", tmp_path)
    same, changed = tmp_path / "same.ipynb", tmp_path / "changed.ipynb"
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [new_code_cell(source) for source in CELLS]
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), same)
    Chapter(same).execute({}, same)
    changed.write_text(same.read_text().replace("0.959", "0.958"))

    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-rf"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "3 failed, 5 passed" in report, report
    assert report.count("FAILED changed.ipynb") == 3
