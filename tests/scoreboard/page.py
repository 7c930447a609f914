"""A trainer's results as a row of the README's table and a section of docs/scoreboard.md."""

import re
from dataclasses import dataclass
from pathlib import Path

from trainers import TRAINERS, Trainer

ROOT = Path(__file__).resolve().parents[2]
README, PAGE = ROOT / "README.md", ROOT / "docs/scoreboard.md"
HEADER = """| Trainer | Resumes after any kill? | Is the resume exact? | On SIGTERM | Kill points judged |
|---|---|---|---|--:|
"""


def errors_of(scenario, fault=None):
    errors = [one for one in scenario["findings"] if one["severity"] == "error"]
    return [one for one in errors if fault in (None, one["fault"])]


def coverage_of(scenario, fault="kill"):
    tally = scenario["exploration"]["faults"][fault]
    return f"{tally['tried'] + tally['identical']} of {tally['points']}"


def has_safe_resumes(scenario):
    """A resumed run is explored in its turn only if it has ended as the uninterrupted one."""
    titles = [run["title"] or "" for run in scenario["exploration"]["runs"]]
    return any("resumed from a kill following" in title for title in titles)


def cause_of(finding):
    lost = sorted({f"`{part['name']}`" for part in finding.get("lost_state", []) if part["proved"]})
    if lost:
        return "it loses " + " and ".join(lost)
    names = sorted({part["name"] for part in finding.get("lost_state", [])})
    return f"it seems to lose the {' and '.join(names)}" if names else finding["diagnosis"]


def outcome_of(scenario):
    causes = "; ".join(dict.fromkeys(map(cause_of, errors_of(scenario))))
    return f"{scenario['verdict']}, {coverage_of(scenario)} kill points judged" + f": {causes}" * bool(causes)


@dataclass
class Row:
    name: str
    trainer: Trainer
    versions: dict
    runs: dict

    def answer(self, errors, has_evidence):
        stock = self.runs["stock"]
        if errors:
            return "No: " + "; ".join(dict.fromkeys(map(cause_of, errors)))
        has_doubts = any(one["severity"] == "inconclusive" for one in stock["findings"])
        is_known = has_evidence and not has_doubts and not stock["exploration"]["faults"]["kill"]["untried"]
        return "Yes" if is_known else "Not known"

    def on_sigterm(self):
        stock = self.runs["stock"]
        answers = [run["exploration"]["signals"].get("SIGTERM") for run in self.runs.values()]
        caught, saved = (sum(one[key] for one in answers if one) for key in ("caught", "saved_and_stopped"))
        # A regular save may fall between the signal and the job's end, so one trial proves nothing.
        if saved:
            parts = ["Saves" if saved == caught else "Does not always save"]
        elif caught:
            parts = ["Does not save"]
        elif any(fact["topic"] == "signals" and "SIGTERM" in fact["text"] for fact in stock["learned"]):
            parts = ["Has a handler"]
        else:
            parts = ["Dies"]
        parts += ["exits with 0"] * any(one["kind"] == "early-success" for one in stock["findings"])
        return "; ".join(parts + [cause_of(one) for one in errors_of(stock, "preempt")])

    def answers(self):
        stock = self.runs["stock"]
        errors = errors_of(stock, "kill")
        resumes = self.answer([one for one in errors if one["kind"] != "diverged"], True)
        # A failure of another kind may hide a divergence, so this says no more than the safe points show.
        exact = self.answer([one for one in errors if one["kind"] == "diverged"], has_safe_resumes(stock))
        exact = "From a whole save" if exact == "Yes" and errors else exact
        return f"| {resumes} | {exact} | {self.on_sigterm()} |"

    def line(self):
        version = next(iter(self.versions.values()))
        return f"| {self.trainer.title} {version} {self.answers()} {coverage_of(self.runs['stock'])} |\n"

    def section(self):
        stock, folder = self.runs["stock"], f"../tests/scoreboard/trainers/{self.name}"
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        text = f"## {self.trainer.title}\n\n[The job]({folder}), with {versions}:\n\n"
        text += f"```\n{stock['command']}\n```\n\n"
        for one in errors_of(stock):
            moment = re.sub(r"worker-0's |(?<=tmp)\w{8,}", "", one["moment"])
            text += f"- **{one['kind']}**: {cause_of(one)}.\n"
            text += f"  Crash points: {one['crash_points']}, such as `{moment}`.\n"
        if errors_of(stock):
            text += f"- [This script]({folder}/by-hand.sh) shows the same without derail.\n"
        else:
            text += f"- Verdict: {outcome_of(stock)}.\n"
        if "mended" in self.runs:
            text += f"- Mended ({self.trainer.mend}): {outcome_of(self.runs['mended'])}.\n"
        return text + "\n"


def publish(row):
    titles = [trainer.title for trainer in TRAINERS.values()]
    head, *sections = re.split(r"(?m)^(?=## )", PAGE.read_text() + "\n")
    by_title = {section.splitlines()[0][3:]: section for section in sections} | {
        row.trainer.title: row.section()
    }
    PAGE.write_text((head + "".join(by_title.get(title, "") for title in titles)).rstrip() + "\n")

    before, table, after = re.split(re.escape(HEADER) + r"((?:\|.*\n)*)", README.read_text())
    lines = {line.split(" | ")[0][2:].rpartition(" ")[0]: line for line in table.splitlines(keepends=True)}
    lines[row.trainer.title] = row.line()
    README.write_text(before + HEADER + "".join(lines.get(title, "") for title in titles) + after)


def has_answers_of(row):
    return row.line().rpartition(" | ")[0] + " | " in README.read_text()
