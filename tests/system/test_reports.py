"""The page in a real browser, and the JUnit file and the trace in readers that are not ours."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

VIEWS = ["report.html", "report.junit.xml", "report.trace.json"]

DIVERGES = {
    "roles": {"worker": {"count": 2, "command": ["derail-trainer", "--bug", "forget-optimizer"]}},
    "checkpoints": "ckpt",
    "restart": "group",
    "faults": [{"do": "segfault", "target": "worker-1", "when": {"step": 14}}],
    "expect": {"same_as_baseline": ["model.safetensors"]},
}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        assert not os.environ.get("CI"), "CI has to install chromium"
        pytest.skip("there is no chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def look(browser, tmp_path):
    """Opens a copy of the page that lies all alone, and fails if it asks for anything else."""
    surprises = []

    def open_page(folder="out", **options):
        alone = tmp_path / "alone.html"
        shutil.copy(Path(folder, "report.html"), alone)
        page = browser.new_context(offline=True, **options).new_page()
        page.set_default_timeout(300_000)
        page.on("request", lambda request: request.url != alone.as_uri() and surprises.append(request.url))
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda what: surprises.append(what))
        page.goto(alone.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert surprises == []


def write(name, scenario):
    Path(name).write_text(json.dumps(scenario))
    return name


def middle(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def brightness(page, property_name):
    colour = page.evaluate("name => getComputedStyle(document.body)[name]", property_name)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_the_page_has_a_row_for_each_part_of_the_state(call, look, root):
    shutil.copy(root / "examples/forgetful/train.py", ".")
    call(1, "explore", "--out", "out", "--", "python3", "train.py")
    page = look()
    assert "Proved" in page.inner_text(".finding")
    rows = {
        row.locator("th").inner_text().strip(): row.inner_text()
        for row in page.locator(".run .state tr").all()
    }
    assert "never saved" in rows["random"]
    assert "saved, but never restored" in rows["average"]
    assert "equal" in rows["weight"]


def test_the_page_leads_with_the_cause_and_shows_the_run(call, look):
    call(1, "run", "--out", "out", write("job.json", DIVERGES))
    page = look()
    assert re.match(r"FAIL job\s+diverged: .* at step 10 ", page.inner_text("body"))
    run = page.locator(".run").first
    assert run.locator(".lane .name").all_inner_texts() == ["job", "worker-0", "worker-1"]
    lane = run.locator(".lane").nth(2)
    assert lane.locator(".bar.training").count() == 2
    order = [middle(lane.locator(f".mark.{kind}").first)[0] for kind in ("save", "fault", "restore")]
    assert order == sorted(order)
    assert run.locator(".lane").nth(1).locator(".fault").count() == 0

    chart = run.locator("figure").first
    assert "loss" in chart.locator("figcaption").inner_text()
    assert chart.locator("path.baseline").count() == 1
    point = chart.locator("circle.attempt-1").filter(has_text=re.compile("^10:"))
    assert middle(chart.locator(".first-difference circle")) == pytest.approx(middle(point), abs=1)

    assert "finish_step" in run.locator(".own").inner_text()
    assert "worker.step(" in run.locator(".own .here").inner_text()
    run.locator(".log summary").first.click()
    assert "loss" in run.locator(".log pre").first.inner_text()

    width = lane.bounding_box()["width"]
    run.get_by_text("4×", exact=True).click()
    assert lane.bounding_box()["width"] == pytest.approx(4 * width, rel=0.01)

    dark = look(color_scheme="dark", viewport={"width": 420, "height": 800})
    assert brightness(page, "backgroundColor") > 200 > 60 > brightness(page, "color")
    assert brightness(dark, "backgroundColor") < 60 < 200 < brightness(dark, "color")


def test_the_explorers_map_and_source_lines_outlast_the_source(call, look, root):
    shutil.copy(root / "examples/plain/train.py", ".")
    flags = ["--checkpoints=ckpt", "--compare=final.json", r"--progress=step (?P<step>\d+)"]
    call(1, "explore", "--out", "out", *flags, "--", "python3", "train.py")
    Path("train.py").write_text("\n" * 100)
    call(1, "report", "out")
    page = look()
    (scenario,) = json.loads(Path("out/report.json").read_text())["scenarios"]
    marks = [
        one.get("kill") for run in scenario["exploration"]["runs"] for s in run["saves"] for one in s["calls"]
    ]
    for safety in ("safe", "unsafe"):
        assert page.locator(f".map .{safety}").count() == marks.count(safety) > 0
    assert "json.loads(CHECKPOINT" in page.locator(".own .here").first.inner_text()


def test_a_campaign_has_its_table_and_its_shrunk_replay(call, look):
    call(1, "chaos", "--out", "out", "--runs=6", "--faults=kill", write("job.json", DIVERGES))
    page = look()
    assert "kill" in page.inner_text(".figures")
    assert "Replay of finding 1" in page.locator(".run").first.inner_text()


def test_a_hang_of_1000_tasks_puts_the_culprit_first(call, look):
    script = "echo I am $DERAIL_RANK; [ $DERAIL_RANK != 777 ] || kill -STOP $$; exec sleep 1000"
    scenario = {"roles": {"w": {"count": 1000, "command": script}}, "hang_timeout": "5s", "grace": "1s"}
    call(1, "run", "-q", "--out", "out", write("job.json", {**scenario, "start_timeout": "none"}))
    page = look()
    names = page.locator(".lane .name").all_inner_texts()
    assert len(names) == 1001
    assert names[1] == "w-777"
    assert page.locator(".lane .bar.hang").count() == 1000
    assert "w-777" in page.locator(".card").first.inner_text()
    assert page.locator(".log").first.locator("pre").text_content() == "I am 777\n"
    assert Path("out/report.html").stat().st_size < 4 << 20


MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(2)>\"'&amp;]]><!--{0}"

HOSTILE = f"""
import os, sys
text = {MARKUP!r}
print("step 1 loss", text)
sys.stdout.buffer.write(bytes(range(256)) + "\\ufffe\\uffff\\x9b2J\\x1b]0;x\\x07\\n".encode())
sys.stdout.buffer.write(b"\\xed\\xa0\\x80\\n")
sys.stdout.buffer.write(b"x" * 3_000_000 + b"\\nthe end\\n")
sys.stdout.flush()
exec(compile("raise ValueError(text + chr(0xffff))", "javascript:alert(3)<b>.py", "exec"))  # <i>{MARKUP}
"""


def test_what_a_job_says_stays_text(call, look):
    Path("job.py").write_text(HOSTILE)
    scenario = {
        "name": MARKUP,
        "roles": {"w": {"command": ["python3", "job.py"]}},
        "progress": r"step (?P<step>\d+) loss (?P<loss>.*)",
    }
    assert "\x1b" not in call(1, "run", "--out", "out", write("job.json", scenario))
    page = look()
    assert page.locator("script, img").count() == 0
    for place in ("h1", ".cause", ".log pre", ".own .here", "title"):
        assert MARKUP in page.locator(place).first.text_content(), place
    assert page.locator(".log pre").text_content().count("the end") == 1
    assert all(link.get_attribute("href").startswith(("./", "#")) for link in page.locator("a").all())
    ((case,),) = JUnitXml.fromfile("out/report.junit.xml")
    assert case.name == MARKUP
    assert MARKUP in case.result[0].message
    assert MARKUP in json.dumps(json.loads(Path("out/report.trace.json").read_text())).replace('\\"', '"')


def test_the_summary_as_markdown_has_the_verdict_and_no_markup_of_the_job(call):
    name = "`` <img src=x> [link](x) | **bold** `"
    write("job.json", {"name": name, "roles": {"w": {"command": ["sh", "-c", f"echo '{name}'; exit 4"]}}})
    call(1, "run", "--out", "out", "job.json")
    tokens = MarkdownIt().enable("table").parse(call(1, "report", "--markdown", "out"))
    parts = [part for token in tokens for part in token.children or []]
    assert parts[0].content == "derail: FAIL"
    assert [part.content for part in parts if part.type == "code_inline"][0] == name
    assert sum(name in part.content for part in parts) >= 2
    assert {part.type for part in parts} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not [part for part in parts if part.type == "text" and "bold" in part.content]


def test_a_printed_traceback_gets_no_other_file_into_the_report(call, tmp_path):
    Path("token").write_text("very secret\n")
    Path("link.py").symlink_to(tmp_path / "token")
    lines = [f'  File "{tmp_path / name}", line 1, in f' for name in ("token", "link.py")]
    Path("text").write_text("\n".join(["Traceback (most recent call last):", *lines, "ValueError: x\n"]))
    call(1, "launch", "--out", "out", "--", "sh", "-c", "cat text; exit 1")
    report = Path("out/report.json").read_text()
    assert "link.py" in report
    assert "very secret" not in report


def test_junit_is_green_only_for_a_pass(call):
    write("a.json", {"roles": {"w": {"command": "true"}}})
    write("b.json", {"roles": {"w": {"command": "false"}}})
    write("c.json", {"roles": {"w": {"command": "true"}}, "faults": {"do": "kill", "when": {"step": 1}}})
    write("d.json", {"roles": {"w": {"command": "true"}}, "skip": {"because": "not today"}})
    call(1, "run", "--out", "out", ".")
    (suite,) = JUnitXml.fromfile("out/report.junit.xml")
    kinds = {case.name: [type(result) for result in case.result] for case in suite}
    assert kinds == {"a": [], "b": [Failure], "c": [Error], "d": [Skipped]}
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    call(3, "run", "--out", "out", "d.json")
    assert next(iter(JUnitXml.fromfile("out/report.junit.xml"))).errors == 1


def test_the_slices_of_the_trace_nest(call):
    freeze = {"do": "freeze", "target": "worker-0", "for": "20ms", "when": {"step": 3}}
    call(1, "run", "--out", "out", write("job.json", {**DIVERGES, "faults": [freeze, *DIVERGES["faults"]]}))
    events = json.loads(Path("out/report.trace.json").read_text())["traceEvents"]
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert len(tracks) == 6
    for slices in tracks.values():
        assert not any(a < c < b < d for a, b in slices for c, d in slices)
    assert {event["ph"] for event in events} == {"M", "X", "i", "b", "e", "C"}
    assert {"attempt", "step", "save", "restore", "fault", "crash"} <= {event.get("cat") for event in events}


def test_they_are_made_again_as_they_were(call):
    call(1, "run", "--out", "out", write("job.json", DIVERGES))
    before = {name: Path("out", name).read_bytes() for name in [*VIEWS, "report.json"]}
    for path in ("moved", "moved/job", "moved/job/baseline/history.jsonl"):
        shutil.rmtree("moved", ignore_errors=True)
        shutil.copytree("out", "moved", ignore=shutil.ignore_patterns(*before))
        call(1, "report", path)
        assert {name: Path("moved", name).read_bytes() for name in before} == before


def test_a_killed_run_is_inconclusive_and_still_has_its_page(call, look):
    write("a.json", {"roles": {"w": {"command": "true"}}})
    script = "[ $DERAIL_ATTEMPT = 1 ] || exec crasher segfault; echo ready; sleep 1000"
    write("b.json", {"roles": {"w": {"command": script}}, "restart": "task"})
    write("c.json", {"roles": {"w": {"command": "true"}}})
    with subprocess.Popen(
        ["derail", "run", "--out", "out", "."], stdout=subprocess.PIPE, text=True
    ) as derail:
        assert any("ready" in line for line in derail.stdout)
        assert "another run" in call(2, "run", "--out", "out", "a.json")
        call(3, "report", "out")
        assert not Path("out/report.json").exists()
        derail.kill()
    call(3, "report", "out")
    report = json.loads(Path("out/report.json").read_text())
    assert [one["verdict"] for one in report["scenarios"]] == ["pass", "inconclusive", "inconclusive"]
    page = look()
    assert page.inner_text("h1").startswith("INCONCLUSIVE")
    assert "store_weight" in page.locator(".card").first.inner_text()
    assert "not the whole run" in page.locator(".notice").first.inner_text()
    assert next(iter(JUnitXml.fromfile("out/report.junit.xml"))).errors == 2


def test_a_history_that_is_cut_or_damaged_never_passes(call, root):
    call(0, "run", "--out", "whole", root / "scenarios/library/worker-segfault.yaml")
    whole = Path("whole/worker-segfault/history.jsonl").read_bytes()
    for size in [0, 10, *range(40, len(whole), len(whole) // 8), len(whole) - 1]:
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("whole", "out")
        Path("out/worker-segfault/history.jsonl").write_bytes(whole[:size])
        call(3, "report", "out")
        assert json.loads(Path("out/report.json").read_text())["verdict"] == "inconclusive"
    Path("alone").mkdir()
    Path("alone/history.jsonl").write_bytes(whole[: len(whole) // 2] + b"\0rubbish\n" + whole)
    call(3, "report", "alone/history.jsonl")
    assert re.search(r"history.jsonl:\d+: ", Path("alone/report.html").read_text())


def test_no_other_report_stands_in_for_the_one_that_is_named(call):
    call(0, "launch", "--out", "out/inner", "--", "true")
    call(1, "launch", "--out", "out", "--", "false")
    call(1, "report", "out")
    Path("out/report.json").write_text('{"format": 1, "verd')
    call(1, "report", "out")
    report = json.loads(Path("out/report.json").read_text())
    Path("out/report.json").write_text(json.dumps({**report, "verdict": "pass"}))
    call(1, "report", "out")
    shutil.copytree("out/inner/true", "out/inner/stray")
    call(3, "report", "out/inner/stray/history.jsonl")
    Path("out/inner/true/history.jsonl").unlink()
    call(3, "report", "out/inner")


def test_other_tools_files_are_left_alone(call):
    theirs = ["report.html", "report.json", "history.jsonl", "tests/report.json"]
    Path("tests").mkdir()
    for name in theirs:
        Path(name).write_text('{"mine": true}')
    call(3, "report", ".")
    call(2, "launch", "--out", ".", "--", "true")
    scenario = write("a.yaml", {"roles": {"w": {"command": "true"}}})
    call(2, "run", "--shard=1/1", "--out", "tests", scenario)
    call(0, "run", "--shard=1/1", "--out", "shard", scenario)
    call(2, "report", ".")
    assert {Path(name).read_text() for name in theirs} == {'{"mine": true}'}


def test_a_campaign_does_not_pass_on_the_excuse_of_a_full_disk(call):
    job = "[ $DERAIL_ATTEMPT != 2 ] || exec env LC_ALL=C cp /bin/sh /dev/full; exec derail-trainer"
    scenario = {**DIVERGES, "roles": {"worker": {"command": job}}, "faults": [], "max_restarts": 9}
    assert "really full" in call(3, "chaos", "--runs=12", "--faults=kill", write("job.json", scenario))


def test_the_stored_samples_open(call, root):
    for sample, name, status in [
        ("report-1.json", "report.json", 1),
        ("results-1.jsonl", "report.results.jsonl", 1),
        ("history-1.jsonl", "history.jsonl", 3),
    ]:
        Path(sample).mkdir()
        shutil.copy(root / "tests/samples" / sample, Path(sample, name))
        call(status, "report", sample)
        assert all(Path(sample, view).exists() for view in VIEWS)


def test_the_page_and_the_markdown_name_the_faults_that_were_not_tried(call, root):
    Path("train.py").write_text((root / "examples/plain/train.py").read_text())
    call(1, "explore", "--out", "out", "--faults", "kill,preempt", "--", "python3", "train.py")
    for text in Path("out/report.html").read_text(), call(1, "report", "--markdown", "out"):
        assert "These faults were not tried: power-loss, disk-full, io-error" in text
