"""Which files of a folder we wrote, and whether they are still as we wrote them."""

import json
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from mmm_lib.storage.files import checksum


class _Unlisted(NamedTuple):
    """An output without a receipt: the file that was written last, and the names of all."""

    last: str
    format: str | None
    names: str
    slack_seconds: int = 0


_SOURCES = r"sources\.(json|safetensors)"
_MODEL = rf"model\.(json|safetensors)|sources/{_SOURCES}"
_UNLISTED = {
    "sources.json": _Unlisted("sources.json", "mmm-sources", _SOURCES),
    "model.json": _Unlisted("model.json", "mmm-model", _MODEL),
    "run.json": _Unlisted(
        "run.json",
        "mmm-analysis",
        r"run\.json|(report|methods)\.txt|(summary|comparisons|folds|predictions)\.tsv"
        rf"|importance/(edges|stability|networks|sources)\.tsv|model/({_MODEL})"
        r"|figures/(accuracy|\d+_\w*_(predictions|importance))\.png",
    ),
    "scores.tsv": _Unlisted(
        "run.json",
        "mmm-reproduction",
        r"run\.json|(scores|pvalues|importance|scorecard)\.tsv|figure[4-7]\.png|table\d+\.html",
    ),
    "searchindex.js": _Unlisted(
        "searchindex.js",
        None,
        r"(_static|_images|_sources|_downloads|_sphinx_design_static)/.*|\.buildinfo|objects\.inv"
        r"|searchindex\.js|((book|notebooks)/[\w-]+|index|genindex|search|py-modindex)\.html",
        slack_seconds=10,
    ),
}


def receipt_name(marker: str) -> str:
    return f".{marker}.sha256"


def write_receipt(folder: Path, marker: str) -> list[str]:
    """List the folder's files in the form of ``sha256sum``, and return their names."""
    digests = checksums(folder)
    lines = [f"{digest}  {name}\n" for name, digest in digests.items()]
    (folder / receipt_name(marker)).write_text("".join(lines), encoding="utf-8")
    return list(digests)


def checksums(folder: Path) -> dict[str, str]:
    """Of each file in a folder that we are writing. Finished subfolders are not read again."""
    known = {
        file: digest
        for receipt in folder.glob(f"*/**/{receipt_name('*')}")
        for file, digest in _listed(receipt).items()
        if file.stat().st_mtime_ns < receipt.stat().st_mtime_ns
    }
    return {
        name: known.get(folder / name) or checksum(folder / name) for name in file_names(folder)
    }


def written_files(folder: Path, marker: str) -> dict[Path, bool]:
    """Those of our files that are still there, and for each whether it is unchanged."""
    receipt = folder / receipt_name(marker)
    if not receipt.is_file():
        return _by_name_and_time(folder, _UNLISTED[marker]) if marker in _UNLISTED else {}
    return {file: checksum(file) == digest for file, digest in _listed(receipt).items()}


def _listed(receipt: Path) -> dict[Path, str]:
    folder, text = receipt.parent, receipt.read_text(encoding="utf-8")
    return {
        folder / name: digest
        for digest, name in re.findall(r"^(\w{64})  (.+)$", text, re.MULTILINE)
        if (folder / name).is_file() and not PurePath(name).anchor and ".." not in name.split("/")
    }


def file_names(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _by_name_and_time(folder: Path, kind: _Unlisted) -> dict[Path, bool]:
    """Versions up to 0.2 kept no receipts. A file newer than their last one was changed."""
    try:
        finished = (folder / kind.last).stat().st_mtime + kind.slack_seconds
        if kind.format and json.loads((folder / kind.last).read_bytes())["format"] != kind.format:
            return {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    files = (folder / name for name in file_names(folder) if re.fullmatch(kind.names, name))
    return {file: file.stat().st_mtime <= finished for file in files}
