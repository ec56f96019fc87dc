"""The page in Chromium, against a real service."""

import csv
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from playwright.sync_api import expect
from scipy import stats

EXAMPLES = Path(__file__).parents[2] / "examples"
ENGEL = pd.read_csv(EXAMPLES / "engel.csv")
LINE = smf.ols("food ~ income", ENGEL).fit()
COUNTS = pd.DataFrame({"x": range(8), "y": [1, 0, 2, 3, 2, 6, 9, 12]})


def numbers(text):
    text = text.replace("\N{MINUS SIGN}", "-")
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)]


def cell(page, row, column):
    return numbers(page.locator("#coefficients tbody tr").nth(row).locator("td").nth(column).inner_text())


def traces(chart):
    return chart.evaluate("chart => chart.data")


def upload(page, frame, name="rows.csv"):
    page.set_input_files(
        "#file", {"name": name, "mimeType": "text/csv", "buffer": frame.to_csv(index=False).encode()}
    )
    expect(page.locator("#source")).to_contain_text(name)


def fit(page, formula):
    page.get_by_label("Formula").fill(formula)
    page.keyboard.press("Enter")


def listed(server, kind):
    return {each["id"] for each in httpx.get(f"{server}/{kind}", trust_env=False).json()[kind]}


def eventually(condition):
    give_up = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.05)


def test_it_opens_on_a_fitted_example_and_plots_it(page):
    assert cell(page, 1, 0) == pytest.approx([LINE.params["income"]], rel=1e-3)
    assert cell(page, 1, 1) == pytest.approx(list(LINE.conf_int().loc["income"]), rel=1e-3)
    *_, rows, curve = traces(page.locator("#curve .chart"))
    np.testing.assert_allclose([rows["x"], rows["y"]], ENGEL.T)
    np.testing.assert_allclose(curve["y"], LINE.predict(pd.DataFrame({"income": curve["x"]})))

    page.get_by_role("tab", name="Residuals").click()
    quantiles = traces(page.locator("#residuals .chart").last)[-1]
    np.testing.assert_allclose(quantiles["x"], stats.norm.ppf((np.arange(235) + 0.5) / 235), atol=1e-6)
    np.testing.assert_allclose(quantiles["y"], np.sort(LINE.resid) / np.sqrt(LINE.ssr / 235), atol=1e-6)


def test_an_upload_is_fitted_and_stays_only_if_it_is_kept(page, server):
    before = listed(server, "datasets")
    upload(page, COUNTS)
    page.get_by_label("Family").select_option("poisson")
    expect(page.locator("#fitted-model")).to_contain_text("poisson")
    slope = smf.glm("y ~ x", COUNTS, family=sm.families.Poisson()).fit().params["x"]
    assert cell(page, 1, 0) + cell(page, 1, 4) == pytest.approx([slope, np.exp(slope)], rel=1e-3)
    page.get_by_label("Keep it").check()
    (kept,) = listed(server, "datasets") - before
    upload(page, COUNTS, "second.csv")
    upload(page, COUNTS, "third.csv")
    page.goto("about:blank")
    eventually(lambda: listed(server, "datasets") - before == {kept})
    httpx.delete(f"{server}/datasets/{kept}", trust_env=False)


def test_a_long_file_is_fitted_whole_and_plotted_by_a_sample(page):
    x = np.arange(10_000.0)
    upload(page, pd.DataFrame({"x": x, "y": np.where(x % 7 == 3, np.nan, x * x)}))
    expect(page.locator("#curve figcaption")).to_contain_text(
        "2,000 evenly spread rows; the fit uses all 10,000"
    )
    rows = traces(page.locator("#curve .chart"))[-2]
    np.testing.assert_allclose(rows["y"], np.square(rows["x"]), atol=1e-3)


def test_a_point_on_the_surface_is_chosen_by_click_or_key(page):
    page.get_by_role("tab", name="Fit").press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    verdict, first = page.locator(".verdict"), page.get_by_role("slider").first

    def check_the_candidate():
        (slope,), (intercept,) = (numbers(text) for text in page.locator("#surface label").all_inner_texts())
        errors = ENGEL.food - intercept - slope * ENGEL.income
        expected = stats.norm.logpdf(errors, scale=np.sqrt(np.mean(errors**2))).sum()
        assert numbers(verdict.inner_text())[:2] == pytest.approx([expected, LINE.llf], abs=0.03)
        curve = traces(page.locator("#surface .chart").last)[-1]
        np.testing.assert_allclose(curve["y"], intercept + slope * np.array(curve["x"]), rtol=1e-4)
        return slope, intercept

    expect(verdict).to_be_visible()
    before = verdict.inner_text()
    area = page.locator("#surface .nsewdrag").first
    box = area.bounding_box()
    area.click(position={"x": 0.2 * box["width"], "y": 0.8 * box["height"]}, force=True)
    expect(verdict).not_to_have_text(before)
    slope, intercept = check_the_candidate()
    assert slope < LINE.params["income"] and intercept < LINE.params["Intercept"]

    before = verdict.inner_text()
    first.press("ArrowRight")
    expect(verdict).not_to_have_text(before)
    assert check_the_candidate()[0] > slope


def test_an_error_appears_beside_its_field_until_it_is_put_right(page):
    formula = page.get_by_label("Formula")
    fit(page, "food ~ incme")
    expect(formula).to_have_accessible_description(re.compile("Did you mean 'income'"))
    fit(page, "food ~ income")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Family").select_option("gamma")
    page.get_by_label("Link").select_option("logit")
    expect(page.get_by_label("Link")).to_have_attribute("aria-invalid", "true")
    page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF-1.4"})
    expect(page.locator("#data").get_by_role("alert")).to_contain_text("PDF")


def test_an_old_reply_never_replaces_a_newer_one(page):
    held = []
    page.route("**/fit", held.append, times=1)
    with page.expect_request("**/fit"):
        fit(page, "food ~ log(income)")
    fit(page, "food ~ 1")
    expect(page.locator("#fitted-formula")).to_have_text("food ~ 1")
    held[0].continue_()
    page.wait_for_timeout(300)
    expect(page.locator("#fitted-formula")).to_have_text("food ~ 1")


def test_names_stay_text_on_the_page_and_in_what_leaves_it(page, tmp_path):
    name = "=<b>'a\"</b>`;$(touch made) %{x} &amp; b"
    levels = ["<a href='#'>link</a>", "<img src=x onerror=document.title=1>"]
    frame, file = COUNTS.assign(**{name: levels * 4}), 'it\'s "$(touch made)";,.csv'
    frame.to_csv(tmp_path / file, index=False)
    upload(page, frame, file)
    page.get_by_role("button", name=name).click()
    page.keyboard.press("Enter")
    coefficient = f"{name}[{levels[1]}]"
    expect(page.locator("#coefficients tbody th").last).to_have_text(coefficient)
    expect(page.locator("#curve .legendtext").first).to_have_text(levels[0])
    page.get_by_label("Data along").select_option(name)
    expect(page.locator("#curve .xtitle")).to_have_text(name)
    expect(page.locator("#curve .xtick text").first).to_contain_text("<a href")
    assert page.locator("main img, main a, #results b").count() == 0

    with page.expect_download() as saved:
        page.get_by_role("button", name="Coefficients (CSV)").click()
    *_, last = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
    expected = smf.ols("y ~ x + g", COUNTS.assign(g=[0, 1] * 4)).fit().params["g"]
    assert (last["name"], float(last["estimate"])) == (f"'{coefficient}", pytest.approx(expected))

    def run(button, *program):
        page.get_by_role("button", name=button).click()
        code = page.locator("#code").inner_text()
        return subprocess.run(
            [*program, code], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    assert json.loads(run("Copy as curl", "sh", "-c"))["coefficients"][-1]["estimate"] == pytest.approx(
        expected
    )
    assert coefficient in run("Copy as Python", sys.executable, "-c")
    assert not (tmp_path / "made").exists()


def test_separation_is_explained_and_cured(page):
    upload(page, pd.DataFrame({"x": range(6), "y": [0, 0, 0, 1, 1, 1]}))
    page.get_by_label("Family").select_option("binomial")
    expect(page.locator("#status")).to_contain_text("Separated")
    page.get_by_role("button", name="Firth").click()
    expect(page.locator("#status")).to_contain_text("Converged")


def test_every_example_and_view_fits_a_narrow_screen(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for file, response in (("visits.csv", "visits"), ("penguins.csv", "sex")):
        page.get_by_label("Example").select_option(file)
        expect(page.locator("#fitted-formula")).to_contain_text(response)
    page.get_by_label("Regularisation").select_option("lasso")
    expect(page.locator("#fitted-model")).to_contain_text("lasso at strength")
    for tab, charts in (("Fit", 1), ("Residuals", 2), ("Profile", 2), ("Path", 2)):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_role("tabpanel", name=tab).locator(".js-plotly-plot")).to_have_count(charts)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_simulated_data_gives_back_its_truth(page):
    page.get_by_text("Simulate data").click()
    page.get_by_role("spinbutton", name="Sigma").fill("0.001")
    page.get_by_role("button", name="Simulate and fit").click()
    expect(page.locator("#fitted-formula")).to_have_text("y ~ x")
    assert cell(page, 0, 0) + cell(page, 1, 0) == pytest.approx([1, 0.8], abs=0.002)


def test_long_work_is_a_job_with_a_bar_and_can_be_cancelled(page, server):
    before = listed(server, "jobs")

    def finer(route):
        body = route.request.post_data.replace('"points":101', '"points":999')
        route.continue_(post_data=body)

    upload(page, pd.read_csv(EXAMPLES / "visits.csv")[["diseases", "visits"]])
    page.get_by_label("Family").select_option("poisson")
    expect(page.locator("#fitted-model")).to_contain_text("poisson")
    page.route("**/surface", finer)
    page.get_by_role("tab", name="Surface").click()
    expect(page.locator("#plot-activity")).to_contain_text("of 998,001")
    assert listed(server, "jobs") > before
    page.get_by_role("button", name="Cancel").click()
    page.wait_for_timeout(300)
    eventually(lambda: listed(server, "jobs") == before)


def test_the_key_is_asked_for_once_and_never_copied(open_page, start_server):
    page = open_page(start_server(api_key="a-key-for-this-test").url)
    for key in ("wrong", "a-key-for-this-test"):
        expect(page.get_by_text("That key was refused")).to_be_visible(visible=key != "wrong")
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("Converged")
    page.reload()
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#code")).to_contain_text("Bearer $GLMSERVE_API_KEY")
    assert "a-key" not in page.content()
