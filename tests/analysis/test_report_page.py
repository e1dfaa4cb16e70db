"""``report.html``, in headless Chromium with no network, and on real studies."""

import html
import re
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import mmm_lib as mmm
from mmm_lib.cli import main

BOLD, SCRIPT = "<b>x</b>", '"><script>alert(1)</script>{{ 7 * 7 }}$a^$'


@pytest.fixture(scope="module")
def read(chromium):
    """Open a page, require that it loaded whole and asked for nothing, and yield it."""

    @contextmanager
    def opened(path):
        problems = []
        with context.new_page() as page:
            page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url[:80]))
            page.on("requestfailed", lambda request: problems.append(request.url[:80]))
            page.on("pageerror", problems.append)
            page.on("console", lambda message: problems.append(message.text))
            page.goto(path.as_uri())
            assert not problems
            assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            assert page.locator("script, b").count() == 0
            yield page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context(offline=True, viewport={"width": 390, "height": 800})
        yield opened


def test_users_text_stays_text_and_no_atlas_means_no_anatomy(tmp_path, make_study, read):
    cohort = make_study(90)
    table = cohort.phenotypes.replace({"patient": BOLD, "A": SCRIPT, "F": "<b>"})
    table = table.rename(columns={"diagnosis": SCRIPT, "age": f"{BOLD} age"})
    everyone = mmm.Cohort("study", cohort.fc, table, simulated=True)
    cohort = everyone.select(slice(0, None, 2))
    options = {"covariates": [f"{BOLD} age"], "groups": "none", "repeats": 1, "permutations": 19}
    result = mmm.analyze(cohort, target=[SCRIPT], out=tmp_path / "out", **options)
    with read(tmp_path / "out/report.html") as page:
        assert page.title() == f"Predicting {SCRIPT} from functional connectivity"
        text = page.inner_text("body")
        assert f"{BOLD} age" in text and "Simulated data" in text
        assert "The anatomy is left out" in text and "--atlas" in text
        assert page.locator("img").count() == 3
    assert SCRIPT in (tmp_path / "out/report.txt").read_text()
    shown = re.fullmatch(r'<iframe srcdoc="([^"]*)".*', result._repr_html_())
    assert html.unescape(shown[1]) + "\n" == (tmp_path / "out/report.html").read_text()
    with pytest.raises(ValueError, match="atlas="):
        result.plot_brain(SCRIPT)

    mmm.predict(result.model, everyone, out=tmp_path / "new.tsv", groups="none")
    with read(tmp_path / "new_report.html") as page:
        text = " ".join(page.inner_text("body").split())
        assert f"{SCRIPT}: " in text and "Trained the model or its sources 45 45" in text
        assert "Brier score" in text


def test_abide_gets_every_part(shared_data, tmp_path, read):
    data, out = shared_data / "abide_aal", tmp_path / "out"
    mmm.SourceModel.load("open").without("ABIDE").save(tmp_path / "sources")
    flags = (
        "--atlas aal116 --target DX_GROUP FIQ --positive DX_GROUP=1 --like FIQ=ADHD-200/FIQ "
        "--covariates age sex --where func_mean_fd<0.2 --repeats 1 --permutations 99"
    )
    files = ["--fc", data / "fc.npy", "--phenotypes", data / "participants.tsv"]
    files += ["--sources", tmp_path / "sources", "--out", out]
    assert main(["analyze", *map(str, files), *flags.split()]) == 0
    with read(out / "report.html") as page:
        text = " ".join(page.inner_text("body").split())
        assert page.locator("img:visible").count() == 8
    for part in [
        "Evidence that connectivity predicts DX_GROUP",
        "DX_GROUP: 1 against 2",
        "Did not meet func_mean_fd<0.2 37 307",
        "The predictions also follow func_mean_fd",
        "UCLA_2",
        "MNI x, y, z",
        "of 45 blocks" if "Dots mark" in text else "None of the 45 blocks",
        "ADHD-200/FIQ",
        "With no fitting",
        "mapped from aal116",
        "model-labelled",
        "non-commercial",
        "Biswal BB",
    ]:
        assert part in text
    summary = pd.read_csv(out / "summary.tsv", sep="\t").iloc[0]
    assert summary["brier"] <= summary["brier_share"]
    assert f"Brier score is {summary['brier']:.3f}" in text
    parcels = pd.read_csv(out / "importance/parcels.tsv", sep="\t").set_index("parcel")
    assert (parcels["x"]["Precentral_L"] < -30).all()
    assert len(pd.read_csv(out / "sites.tsv", sep="\t")) == 8
    assert len(list(out.glob("figures/*.svg"))) == 8


def test_stages_says_that_nothing_was_found_and_holds_nobody(shared_data, tmp_path, read):
    targets = ["bprs_change_6m", "bprs_change_12m", "bprs_slope"]
    files = shared_data / "stages/fc.npy", shared_data / "stages/scans.tsv"
    cohort = mmm.read_cohort(*files, atlas="schaefer419-7", where="session=1")
    table = cohort.phenotypes.assign(**{name: cohort.column(name) + 500 for name in targets})
    result = mmm.analyze(
        replace(cohort, phenotypes=table), target=targets, repeats=1, permutations=99
    )
    path = tmp_path / "report.html"
    path.write_text(result.html(), encoding="utf-8")
    assert path.stat().st_size < 5e6
    with read(path) as page:
        assert page.inner_text(".overall").startswith("Nothing was found.")
        assert page.locator("details img").count() == 6
        assert page.locator("details img:visible").count() == 0
        assert "those of session" in page.inner_text(".methods")
        scatters = page.locator("img[alt^='Predicted against']").all()
        assert [image.get_attribute("src")[:14] for image in scatters] == 3 * ["data:image/png"]
    source = re.sub(r'"data:[^"]*"', "", path.read_text("utf-8"))
    assert "sub-" not in source
    assert len(re.findall(r"\b(49|50)\d\.\d", source)) == 3  # the three means
