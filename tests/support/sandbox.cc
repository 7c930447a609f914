#include "support/sandbox.h"

#include <fmt/core.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/scenarios/report/summary.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "support/program.h"

namespace derail::test {
namespace fs = std::filesystem;

Path source_folder() { return SOURCE_FOLDER; }
Path build_folder() { return BUILD_FOLDER; }

bool has_io_uring() {
  io_uring_params parameters{};
  return ScopedFd(static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters))).get() >= 0;
}

namespace {

std::optional<std::string> why_unshare_fails(const std::string& arguments) {
  const Finished probe =
      run({"sh", "-c",
           fmt::format("PATH=$PATH:/usr/sbin; unshare {0} || unshare --map-root-user {0}", arguments)},
          "/");
  return probe.status != 0 ? std::optional(probe.text) : std::nullopt;
}

}  // namespace

std::optional<std::string> why_no_mount_namespace() {
  return why_unshare_fails("--mount mount --bind /tmp /tmp");
}
std::optional<std::string> why_no_veth_devices() { return why_unshare_fails("--net ip link add type veth"); }

Path python_with_packages() {
  const Path home = source_folder() / ".deps/test";
  return is_present(home / "packages") ? home / "bin/python" : Path();
}

std::vector<std::string> Played::kinds() const {
  std::vector<std::string> found;
  for (const Finding& finding : judgement.findings) {
    if (finding.severity != Severity::warning && (found.empty() || found.back() != name_of(finding.kind)))
      found.push_back(name_of(finding.kind));
  }
  return found;
}

std::string Played::summary() const { return format_summary(*this); }

std::string Played::ending(const std::string& task, int attempt) const {
  const ExitAttribution exits(history(), grace);
  const AttemptRecord* found = exits.find({task, attempt});
  if (found == nullptr || !found->exit) return "none";
  const ExitStatus& status = (*found->exit)->status;
  return fmt::format("{} {}", status.signal != 0 ? signal_name(status.signal) : std::to_string(status.code),
                     name_of(found->cause));
}

void PrintTo(const Played& played, std::ostream* out) {
  *out << played.summary() << played.output.substr(0, 4000);
}

Sandbox::Sandbox() {
  static const Path base = fs::canonical(fs::temp_directory_path());
  static const std::string search_path =
      fmt::format("{0}/bin:{0}/tests/bin:{1}", BUILD_FOLDER, std::getenv("PATH"));
  std::string name = base / "derail-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw_errno("make", name);
  top_ = name;
  for (const Path& path : {folder(), outside(), temporary()}) fs::create_directory(path);
  setenv("PATH", search_path.c_str(), 1);
  setenv("TMPDIR", temporary().c_str(), 1);
  setenv("OUTSIDE", outside().c_str(), 1);
  setenv("LEDGER", (outside() / "ledger").c_str(), 1);
}

Sandbox::~Sandbox() {
  EXPECT_TRUE(fs::is_empty(temporary())) << "derail left its working folder behind";
  remove_tree(top_);
}

Path Sandbox::write(const Path& name, const std::string& content) const {
  Path path = folder() / name;
  fs::create_directories(path.parent_path());
  write_file(path, content);
  return path;
}

Path Sandbox::write_scenario(const std::string& command, int count, const std::string& rest) const {
  return write("case.yaml",
               fmt::format("roles:\n  worker:\n    count: {}\n    command: {}\n{}\n", count, command, rest));
}

Played Sandbox::play(const std::string& command, int count, const std::string& rest) const {
  return play_file(write_scenario(command, count, rest));
}

Played Sandbox::play_file(const Path& file) const { return play_scenario(read_scenario(file)); }

Played Sandbox::play_scenario(const Scenario& scenario) const {
  std::string output;
  const auto observe = [&](Stage stage, const Path&) {
    return stage == Stage::trial ? Observer{{}, [&](std::string_view lines) { output += lines; }}
                                 : Observer{};
  };
  ScenarioResult result = run_scenario(scenario, {.folder = outside() / "report", .observe = observe});
  return {std::move(result), output};
}

}  // namespace derail::test
