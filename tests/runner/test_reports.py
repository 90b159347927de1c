"""Reports of real runs, the page in a real browser, accepted deviations, and `kubeplace diff`."""

import json
import os
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from kubeplace.runner.cli import main
from kubeplace.runner.plugin.describing import redacted
from kubeplace.runner.plugin.expected_failures import matches
from kubeplace.runner.reports.model import Report

from driving import CHECKOUT, Driver, scheduler_config

pytestmark = pytest.mark.xdist_group("reports")

FORMAT_1 = CHECKOUT / "tests/samples/report-format-1.json"
HOSTILE = "<script>document.title='owned'</script><img src=x> ]]> \x1b[31m\x00 é"
CASES = f'''
import pytest
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.objects import having, node, node_affinity, pod

def test_passes(sandbox):
    """The preferred node wins."""
    liked, other = sandbox.nodes(node({{"a": "b"}}), node())
    decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(1, having({{"a": "b"}}))])))
    sandbox.assert_scores(decision, {{"NodeAffinity": {{liked: 100, other: 0}}}})

def test_fails(sandbox):
    first, second = sandbox.nodes(node(), node())
    sandbox.assert_scores(sandbox.schedule(pod()), {{"ImageLocality": {{first: 7, second: 0}}}})

def test_hostile(case_record):
    case_record.figures[{HOSTILE!r}] = [{HOSTILE!r}]
    pods = {{{HOSTILE!r}: [[10, 0.4], [20, 0.9]]}}
    case_record.series["cpu"] = {{"limit": 0.5, "bound": 0.525, "pods": pods}}
    raise AssertionError({HOSTILE!r} + " Authorization: Bearer " + "s3cret" * 2)

@pytest.mark.xfail
def test_errs(case_record):
    raise EnvironmentFault("the cluster fell over")

def test_skips(case_record):
    raise Unavailable("needs a moon: pass --moon")
'''


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One run, under xdist, with a case of every verdict."""
    driver = Driver(tmp_path_factory.mktemp("mixed"))
    driver.write("test_mixed.py", CASES)
    return driver, driver.run("test_mixed.py", "-n", "2", "--timeout-scale=2")


def named(result):
    return {case["id"].rpartition("::")[2]: case for case in result.report["cases"]}


def test_every_form_tells_the_same_story(mixed):
    _, result = mixed
    assert result.status == 1
    assert {name: case["verdict"] for name, case in named(result).items()} == {
        "test_passes": "passed",
        "test_fails": "failed",
        "test_hostile": "failed",
        "test_errs": "error",
        "test_skips": "skipped",
    }
    assert [*result.outcomes.values()] == ["passed", "failure", "failure", "error", "skipped"]
    assert "1 skipped: needs a moon: pass --moon" in result.stdout
    assert (
        "verdict: failure (2 failed; 1 had no verdict because the environment failed; 1 skipped)"
        in result.stdout
    )
    assert result.report["versions"].keys() >= {"kubeplace", "etcd", "kube-apiserver", "kube-scheduler"}
    passed = named(result)["test_passes"]
    assert (passed["statement"], passed["evidence"]) == ("The preferred node wins.", "logged")
    assert passed["decisions"][0]["scores"]["node-1"]["NodeAffinity"] == 200


def test_a_failure_saves_what_explains_it_and_a_command_that_reruns_it(mixed, kubeplace):
    driver, result = mixed
    failed = named(result)["test_fails"]
    saved = {Path(name).name: (result.junit.parent / name).read_text() for name in failed["diagnostics"]}
    assert [saved_object["kind"] for saved_object in yaml.safe_load_all(saved["objects.yaml"])] == [
        "Node",
        "Node",
        "Pod",
    ]
    assert "managedFields" not in saved["objects.yaml"]
    assert "Plugin scored node for pod" in saved["scheduler-lines.log"]
    _, _, *arguments = shlex.split(saved["rerun.sh"])
    assert arguments == [f"{driver.cwd}/test_mixed.py::test_fails", "--timeout-scale=2"]
    assert kubeplace.run(*arguments).outcomes == {"test_fails": "failure"}


def test_hostile_text_stays_text_in_the_xml_and_secrets_stay_out(mixed):
    _, result = mixed
    message = ElementTree.parse(result.junit).find(".//testcase[@name='test_hostile']/failure").get("message")
    assert message.startswith(HOSTILE.replace("\x1b", r"\x1b").replace("\x00", r"\x00"))
    assert not any(b"s3cret" * 2 in path.read_bytes() for path in result.junit.parent.rglob("*.*"))


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_in_a_real_browser(mixed, page):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(mixed[1].junit.with_name("report.html").as_uri())
    assert page.title() == "kubeplace: failure"
    assert len(fetched) == 1
    assert page.locator("script, img").count() == 0
    assert page.locator(".case > summary .badge").all_inner_texts() == [
        "failed",
        "failed",
        "error",
        "skipped",
        "passed",
    ]
    assert page.locator(".decision .wrong").inner_text() == "ImageLocality 0, expected 7"
    assert "<script>" in page.locator(".cpu .legend").inner_text()
    assert page.locator(".cpu polyline").bounding_box()["y"] < page.locator(".cpu .bound").bounding_box()["y"]

    passed = page.locator(".case", has_text="test_passes")
    passed.locator("summary").click()
    taints, affinity = (
        passed.locator(f".winner [title^={plugin}]").bounding_box()
        for plugin in ("TaintToleration", "NodeAffinity")
    )
    assert affinity["width"] / taints["width"] == pytest.approx(200 / 300, abs=0.01)
    assert affinity["x"] >= taints["x"] + taints["width"] - 1
    assert passed.locator("summary").inner_text().startswith("passed The preferred node wins.")
    page.locator(".tiles .error").click()
    assert "test_errs" in page.locator(":target").inner_text()
    assert_fits_a_phone(page)


def test_reports_side_by_side_open_only_what_differs(mixed, page, kubeplace):
    newer = mixed[1].report
    newer["versions"]["kube-scheduler"] = "v1.99.0"
    del newer["cases"][-1]
    newer["cases"][0] |= {"verdict": "failed", "message": HOSTILE}
    reports = (mixed[1].junit.parent, kubeplace.write("newer.json", json.dumps(newer)))
    assert kubeplace("page", *reports, "-o", "newer.json").status == 4
    assert kubeplace("page", *reports, "-o", "both.html").status == 0
    page.goto((kubeplace.cwd / "both.html").as_uri())
    assert page.locator("h1").inner_text() == "kubeplace: 2 of 5 cases differ"
    assert page.locator("thead").first.locator("th").last.inner_text() == "v1.99.0"
    assert page.locator("details[open] .badge").all_inner_texts() == ["passed", "failed", "skipped"]
    assert page.locator("script, img").count() == 0
    assert_fits_a_phone(page)


def test_the_markdown_summary_keeps_text_as_text(mixed):
    from markdown_it import MarkdownIt

    text = mixed[1].junit.with_name("summary.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "<h2>kubeplace: failure</h2>" in html
    assert "<td>other</td>" in html
    assert "<li>1 skipped: needs a moon: pass --moon</li>" in html
    assert ("&lt;script&gt;" in html, "<script>" in html) == (True, False)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_accepted_deviations(kubeplace, workers):
    kubeplace.write("off.json", scheduler_config(score={"disabled": [{"name": "ImageLocality"}]}))
    accepted = {
        "suites/scheduler/test_image_locality.py::test_name_matching": "we turned it off",
        "*::test_score_follows_matching_weights[no-affinity]": "fixed since",
        "*::test_score_follows_bytes_held": "not selected today",
        "suites/scheduler/test_gone.py": "renamed since",
    }
    kubeplace.write("accepted.yaml", yaml.safe_dump(accepted))
    options = (
        "--scheduler-config=off.json",
        "--expect-config=default",
        "--expected-failures=accepted.yaml",
        "-n",
        workers,
    )
    result = kubeplace.run("-m", "core", "-k", "test_name_matching or no-affinity", *options)
    assert result.status == 0, result.output
    assert named(result)["test_name_matching[tag]"]["message"] == "we turned it off"
    assert sorted(result.report["notes"]) == [
        "expected to fail, but matches no case: suites/scheduler/test_gone.py",
        "expected to fail, but now passes: suites/scheduler/test_preferred_affinity.py"
        "::test_score_follows_matching_weights[no-affinity]",
    ]


def test_a_deviation_never_excuses_a_broken_environment(kubeplace):
    kubeplace.write("test_mixed.py", CASES)
    kubeplace.write("accepted.yaml", "'*': anything goes")
    result = kubeplace.run("test_mixed.py::test_errs", "--expected-failures=accepted.yaml")
    assert (result.status, result.outcomes) == (3, {"test_errs": "error"})


def test_reports_are_utf_8_in_any_locale(kubeplace):
    cases = kubeplace.write("test_word.py", "def test_word(case_record): assert not 'zoë'")
    result = kubeplace.run(cases, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert result.status == 1, result.output
    assert "zoë".encode() in result.junit.with_name("report.html").read_bytes()


def test_namesakes_in_two_files_are_two_cases(kubeplace):
    files = [
        kubeplace.write(f"{name}/test_same.py", f"def test_same(case_record): assert {name == 'right'}")
        for name in ("right", "wrong")
    ]
    result = kubeplace.run(*files, "-n1")
    assert len(result.outcomes) == 2, "JUnit's names must differ, whatever the class"
    assert {case["id"]: case["verdict"] for case in result.report["cases"]} == {
        "right/test_same.py::test_same": "passed",
        "wrong/test_same.py::test_same": "failed",
    }


def test_pytest_fail_is_judged_as_an_assertion_is(kubeplace):
    cases = """
import pytest
from kubeplace.helpers.errors import EnvironmentFault

def lost():
    raise EnvironmentFault("a node was lost")

def test_accepted(case_record):
    pytest.fail("wrong")

def test_spoilt(case_record):
    case_record.checks.append(lost)
    pytest.fail("wrong")
"""
    accepted = kubeplace.write("accepted.yaml", "'*test_accepted': ours differs")
    result = kubeplace.run(kubeplace.write("test_fail.py", cases), f"--expected-failures={accepted}")
    verdicts = {name: case["verdict"] for name, case in named(result).items()}
    assert verdicts == {"test_accepted": "expected failure", "test_spoilt": "error"}


@pytest.mark.parametrize("text", ["a::b:", "- a::b", "a::b: {why: because}"])
def test_a_deviation_needs_a_reason(kubeplace, text):
    result = kubeplace("run", f"--expected-failures={kubeplace.write('accepted.yaml', text)}")
    assert result.status == 4
    assert "accepted.yaml" in result.stderr


@pytest.mark.parametrize(
    ("entry", "matched"),
    [
        ("a.py", True),
        ("a.py::test_b", True),
        ("a.py::test_b[c]", True),
        ("a.py::test", False),
        ("*b[[c]]", False),
    ],
)
def test_an_entry_matches_whole_parts_of_an_id(entry, matched):
    assert matches(entry, "a.py::test_b[c]") is matched


def test_a_second_run_removes_the_first_ones_diagnostics_and_nothing_else(kubeplace):
    kubeplace.write("test_mixed.py", CASES)
    directory = kubeplace.run("test_mixed.py::test_hostile").junit.parent
    (directory / "diagnostics/mine.txt").touch()
    kubeplace.run("test_mixed.py::test_skips")
    assert [path.name for path in (directory / "diagnostics").rglob("*")] == ["mine.txt"]


@pytest.mark.parametrize(
    "secret",
    [
        "Bearer abcdefgh123",
        "eyJabcdefgh.abcdefgh123.x",
        "-----BEGIN EC PRIVATE KEY-----\nabcdefgh123\n",
        "https://me:abcdefgh123@host",
    ],
)
def test_secrets_are_redacted(secret):
    assert "abcdefgh123" not in redacted(f"said {secret}")


def test_a_format_1_report_opens_whole():
    assert json.loads(Report.read(FORMAT_1).to_json()) == json.loads(FORMAT_1.read_text())


def diff_after(change, tmp_path, capsys, encoding="utf-8"):
    report = json.loads(FORMAT_1.read_text())
    change(report, report["cases"][0])
    (tmp_path / "new.json").write_text(json.dumps(report), encoding=encoding)
    status = main(["diff", str(FORMAT_1), str(tmp_path / "new.json")])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        (lambda report, case: case.update(seconds=99), 0, "no change in 2 cases"),
        (
            lambda report, case: case.update(verdict="failed", message="\x1b[2J"),
            1,
            r"passed -> failed (\x1b[2J)",
        ),
        (lambda report, case: case.update(verdict="skipped"), 1, "passed -> skipped"),
        (lambda report, case: report["cases"][1].update(verdict="passed"), 0, "failed -> passed"),
        (lambda report, case: case.update(id="new", verdict="error"), 1, "new: absent -> error"),
        (lambda report, case: report["cases"].pop(), 0, "failed -> absent"),
        (lambda report, case: report.update(cases=[], problems=["no cluster"]), 1, "the run: no cluster"),
        (lambda report, case: case["figures"].update(cores=0.49), 0, "no change"),
        (lambda report, case: case["figures"].update(cores=0.4), 0, "cores: 0.5 -> 0.4"),
        (
            lambda report, case: case["decisions"][0]["scores"]["node-1"].update(TaintToleration=299),
            0,
            "node-1, TaintToleration: 300 -> 299",
        ),
        (lambda report, case: report["versions"].update(etcd="v9"), 0, "etcd: v3.4.16 -> v9"),
        (lambda report, case: report.update(format=99), 4, "needs a newer kubeplace"),
        (lambda report, case: report.pop("format"), 4, "not a kubeplace report"),
        (lambda report, case: case.update(verdict="fine"), 4, "cases.0.verdict"),
    ],
)
def test_diff(tmp_path, capsys, change, status, said):
    seen, output = diff_after(change, tmp_path, capsys)
    assert said in output
    assert seen == status


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_diff_reads_a_report_that_windows_saved(tmp_path, capsys, encoding):
    assert diff_after(lambda *_: None, tmp_path, capsys, encoding) == (0, "no change in 2 cases\n")
