derail_library(scenarios
  SOURCES
    host.cc
    programs.cc
    runner.cc
    checks/baseline.cc
    checks/checks.cc
    checks/coverage.cc
    checks/endings.cc
    checks/expectations.cc
    checks/failures.cc
    checks/finding.cc
    checks/hangs.cc
    checks/recovery.cc
    checks/resumes.cc
    checks/stack_match.cc
    file/document.cc
    file/expectations.cc
    file/faults.cc
    file/field.cc
    file/roles.cc
    file/scenario_file.cc
    report/json_report.cc
    report/stack_text.cc
    report/summary.cc
  PUBLIC derail::supervisor
  PRIVATE derail::compare yaml-cpp
  HEADERS nlohmann_json::nlohmann_json)
