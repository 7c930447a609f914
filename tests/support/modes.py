"""What has to be the same with and without --exhaustive."""


def outcome_of(scenario):
    """The verdict, the findings, and each save's calls with their marks."""
    findings = {(one["severity"], one["kind"], one.get("diagnosis")) for one in scenario["findings"]}
    maps = {
        run["title"]: [
            [
                {key: value for key, value in call.items() if key not in ("path", "by")}
                for call in save["calls"]
            ]
            for save in run["saves"]
        ]
        for run in scenario["exploration"]["runs"]
    }
    return scenario["verdict"], findings, maps


def assert_same_outcome(first, second):
    """Threads may make a save's calls in another order in each exploration. Then the order does not count."""
    (*result, maps), (*other_result, other_maps) = outcome_of(first), outcome_of(second)
    assert result == other_result
    assert maps.keys() == other_maps.keys()
    for title in maps:
        for calls, others in zip(maps[title], other_maps[title], strict=True):
            if [call["op"] for call in calls] == [call["op"] for call in others]:
                assert calls == others, title
            else:
                assert sorted(calls, key=str) == sorted(others, key=str), title


def compare_with_a_shard(whole, shard):
    """Returns how many points both have judged. Runs whose threads made other calls cannot be compared."""
    (_, all_findings, all_maps), (_, findings, maps) = outcome_of(whole), outcome_of(shard)
    kinds = [{kind for severity, kind, _ in each if severity == "error"} for each in (findings, all_findings)]
    assert kinds[0] <= kinds[1]

    def without_marks(calls):
        return [{key: value for key, value in call.items() if key != "kill"} for call in calls]

    marks = [
        (call["kill"], other.get("kill"))
        for title in maps.keys() & all_maps.keys()
        for calls, others in zip(maps[title], all_maps[title], strict=False)
        if without_marks(calls) == without_marks(others)
        for call, other in zip(calls, others, strict=True)
        if {call.get("kill"), other.get("kill")} <= {"safe", "unsafe"}
    ]
    assert [pair for pair in marks if pair[0] != pair[1]] == []
    return len(marks)
