// A throw-away folder in which a test writes files and runs scenarios for real.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "derail/scenarios/run/runner.h"

namespace derail::test {

Path source_folder();
Path build_folder();

// A Python with numpy and safetensors. Empty if `./dev test` could not install one.
Path python_with_packages();

// Asks the kernel, so that a test need not take a failure for the lack of it.
bool has_io_uring();
// These ask unshare(1) and ip(8), for the same reason. Nothing if it works.
std::optional<std::string> why_no_mount_namespace();
std::optional<std::string> why_no_veth_devices();

struct Played : ScenarioResult {
  std::string output;  // The trial's, with prefixes.

  Verdict verdict() const { return judgement.verdict(); }
  std::vector<std::string> kinds() const;  // Of the findings that are more than warnings.
  std::string summary() const;

  // "SIGKILL injected", "3 own".
  std::string ending(const std::string& task, int attempt = 0) const;
};

void PrintTo(const Played& played, std::ostream* out);

MATCHER(Passes, "") { return arg.verdict() == Verdict::pass; }
MATCHER_P(FailsWith, kind, "") {
  return arg.verdict() == Verdict::fail && arg.kinds() == std::vector<std::string>{kind};
}
MATCHER_P(IsInconclusiveWith, kind, "") {
  return arg.verdict() == Verdict::inconclusive && arg.kinds() == std::vector<std::string>{kind};
}

class Sandbox : public ::testing::Test {
 protected:
  Sandbox();
  ~Sandbox() override;

  // The source of the scenarios. Its name has a space, as users' folders do.
  Path folder() const { return top_ / "my job"; }
  Path outside() const { return top_ / "outside"; }
  Path temporary() const { return top_ / "tmp"; }

  Path write(const Path& name, const std::string& content) const;

  // Writes a scenario with one role, "worker". `command` and `rest` are YAML.
  Path write_scenario(const std::string& command, int count, const std::string& rest) const;

  Played play(const std::string& command, int count = 1, const std::string& rest = "") const;
  Played play_file(const Path& file) const;
  Played play_scenario(const Scenario& scenario) const;

 private:
  Path top_;
};

}  // namespace derail::test
