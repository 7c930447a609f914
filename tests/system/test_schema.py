"""Holds the JSON Schema to the reader of scenario files."""

import copy
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

BASE = {
    "roles": {"w": {"count": 2, "command": "true"}},
    "checkpoints": "ckpt",
    "faults": {"do": "kill", "target": "w-0", "when": {"step": 1}},
    "expect": {"same_as_baseline": True},
    "deployment": {"scheduler": "slurm"},
}


@pytest.fixture
def schema(call):
    return json.loads(call(0, "schema"))


def complaint_about(scenario):
    Path("case.json").write_text(json.dumps(scenario))
    return subprocess.run(["derail", "validate", "case.json"], capture_output=True, text=True).stderr


def places(schema, node, path=()):
    """Each part of the schema, with the keys that lead to it in a file. A list stands as its one item."""
    yield path, node
    if "$ref" in node:
        yield from places(schema, schema["definitions"][node["$ref"].split("/")[-1]], path)
    for other in node.get("anyOf", []) + node.get("allOf", []):
        yield from places(schema, other, path)
    for key, value in node.get("properties", {}).items():
        yield from places(schema, value, (*path, key))
    if isinstance(node.get("additionalProperties"), dict):
        yield from places(schema, node["additionalProperties"], (*path, "w"))


def scenario_with(schema, path, value):
    scenario = copy.deepcopy(BASE)
    if path[:1] == ("faults",) and len(path) > 1:
        for rule in schema["definitions"]["fault"]["allOf"]:
            if re.search(rule["then"]["propertyNames"]["pattern"], path[1]):
                scenario["faults"]["do"] = rule["if"]["properties"]["do"]["const"]
                break
    node = holder = {"top": scenario}
    for key in ("top", *path)[:-1]:
        node = node.setdefault(key, {})
    node[("top", *path)[-1]] = value
    return holder["top"]


def known_to_the_reader(scenario):
    complaint = complaint_about(scenario)
    listed = re.search(r"Expected one of: (.*)\.$", complaint)
    assert listed, complaint
    return set(listed[1].split(", "))


def test_it_is_a_schema_and_the_checked_in_copy_is_current(schema, root):
    Draft7Validator.check_schema(schema)
    assert json.loads((root / "docs/scenario.schema.json").read_text()) == schema


def test_each_map_has_the_readers_keys(schema):
    maps = [
        (path, node) for path, node in places(schema, schema) if node.get("additionalProperties") is False
    ]
    assert len(maps) >= 20
    for path, node in maps:
        if path == ("faults",):
            continue  # Each kind has its own.
        # Where a map has several forms, a required key tells the reader which one is meant.
        value = {key: "x" for key in node.get("required", [])}
        known = known_to_the_reader(scenario_with(schema, path, {"qqqqqqqqqq": 1, **value}))
        assert known == set(node["properties"]), path


def test_each_choice_has_the_readers_words(schema):
    choices = [(path, node["enum"]) for path, node in places(schema, schema) if len(node.get("enum", [])) > 1]
    assert len(choices) >= 12
    for path, words in choices:
        scenario = scenario_with(schema, path, "qqqqqqqqqq")
        if "slow-down" in words:
            scenario["faults"]["do"] = "s3-error"
        assert known_to_the_reader(scenario) == set(words), path


def test_each_fault_has_the_readers_options(schema):
    fault = schema["definitions"]["fault"]
    validator = Draft7Validator(schema)
    for kind in fault["properties"]["do"]["anyOf"][0]["enum"]:
        known = known_to_the_reader({**BASE, "faults": {"do": kind, "qqqqqqqqqq": 1}})
        assert known <= set(fault["properties"])
        for key in fault["properties"]:
            scenario = {**BASE, "faults": {key: None, "do": kind, "when": {"step": 1}}}
            assert validator.is_valid(scenario) == (key in known), (kind, key)


def test_numbers_have_the_readers_bounds(schema):
    bounded = [(path, node) for path, node in places(schema, schema) if "minimum" in node]
    assert len(bounded) >= 25
    for path, node in bounded:
        for value in [node["minimum"] - 1, *([node["maximum"] + 1] if "maximum" in node else [])]:
            assert complaint_about(scenario_with(schema, path, value)), (path, value)
        assert "whole number" not in complaint_about(scenario_with(schema, path, node["minimum"])), path


def test_it_accepts_every_scenario_in_the_tree(schema, root):
    files = [*root.glob("scenarios/library/*.yaml"), *root.glob("examples/**/*.yaml")]
    files = [file for file in files if "report" not in file.relative_to(root).parts]
    assert len(files) > 30
    for file in [*files, root / "tests/samples/scenario-1.yaml"]:
        errors = list(Draft7Validator(schema).iter_errors(yaml.safe_load(file.read_text())))
        assert not errors, (file, errors[0].json_path)


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ({"timeout": "1h30m", "grace": 0.5, "hang_timeout": "None", "x-anchor": [1]}, True),
        ({"restart": "Group", "relaunch": "yes", "max_restarts": "1_000", "env": {"A": 1, "B": None}}, True),
        ({"faults": [{"do": "Out_of_memory", "target": "w", "when": {"after": "5 s"}}]}, True),
        ({"timeout": "soon"}, False),
        ({"relaunch": "perhaps"}, False),
        ({"roles": {"w": {"count": "two", "command": "true"}}}, False),
        ({"roles": {"w": {"count": 2}}}, False),
        ({"faults": [{"do": "kill", "target": "w"}]}, False),
        ({"expect": {"files": ["a"]}}, False),
    ],
)
def test_both_agree_on_values(schema, keys, is_valid):
    assert Draft7Validator(schema).is_valid({**BASE, **keys}) == is_valid
    assert (complaint_about({**BASE, **keys}) == "") == is_valid
