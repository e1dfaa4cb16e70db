"""Render the book's prose pages around one folder of notebooks."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mmm_lib.storage import atomic_folder, check_output_folder

MARKER = "searchindex.js"
# The pages, and the folders that they quote from.
FOLDERS = ("book", "mmm_lib", "benchmarks", "data_synthetic")
BUILD = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]


def discard_site(html: Path) -> None:
    """Remove the files of an earlier rendering, which would show another run's results."""
    if (html / MARKER).exists():
        with atomic_folder(html, overwrite=True, marker=MARKER):
            pass  # replaced by nothing


def render(book: Path, notebooks: Path, html: Path) -> None:
    """Write the site to `html`. Any warning is then raised as an error."""
    check_output_folder(html, overwrite=True, marker=MARKER)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        skipped = shutil.ignore_patterns(".*", "__pycache__", "generated", "*.npy")
        for name in FOLDERS:
            if (book / name).is_dir():
                shutil.copytree(book / name, source / name, ignore=skipped)
        shutil.copytree(notebooks, source / "notebooks", ignore=skipped)
        for file in [*book.glob("*.yml"), *book.glob("*.md")]:
            shutil.copy(file, source)
        built = subprocess.run(
            [*BUILD, folder, "--warningiserror", "--keep-going", "--quiet"],
            capture_output=True,
            text=True,
        )
        if (source / "_build" / "html" / MARKER).is_file():
            with atomic_folder(html, overwrite=True, marker=MARKER) as site:
                shutil.copytree(source / "_build" / "html", site, dirs_exist_ok=True)
    if built.returncode:
        problems = built.stderr.partition("Traceback")[0].strip() or built.stderr
        print(problems.replace(f"{folder}/", ""), file=sys.stderr)
        raise ValueError("The book did not render cleanly. Fix the warnings above.")
