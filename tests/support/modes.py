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
