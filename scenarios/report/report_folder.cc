#include "derail/scenarios/report/report_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cctype>
#include <fstream>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/core/history_format.h"
#include "derail/core/text.h"
#include "derail/scenarios/report/json_report.h"
#include "derail/scenarios/report/ordered_json.h"
#include "derail/scenarios/report/ownership.h"
#include "derail/scenarios/report/views.h"

namespace derail {
namespace {

constexpr int format_version = 1;
constexpr size_t largest_report = size_t{1} << 30;

// Without its scenario a history cannot be judged, and nothing in it is taken for a pass or a failure.
Object unfinished(const std::string& name, const Path& report_folder, const Path& folder,
                  const std::string& why) {
  ScenarioResult result{.name = name, .grace = Job().grace};
  for (const Stage stage : {Stage::baseline, Stage::trial}) {
    const Path place = folder_of(folder, stage);
    if (!folder.empty() && is_present(report_folder / place / "history.jsonl"))
      (stage == Stage::trial ? result.runs.trial : result.runs.baseline) =
          read_run(report_folder, place).history;
  }
  result.judgement.doubt(FindingKind::not_checked, why);
  return Object::parse(encode_result({}, result, report_folder, folder));
}

std::string report_of(const Object& scenarios, const Object& skipped, const Object& shard) {
  Verdict verdict = scenarios.empty() && shard.is_null() ? Verdict::inconclusive : Verdict::pass;
  for (const Object& entry : scenarios)
    verdict = std::max(verdict, verdict_named(entry.at("verdict").get<std::string>()));
  return dump_json(Object{{"format", format_version},
                          {"verdict", name_of(verdict)},
                          {"scenarios", scenarios},
                          {"skipped", skipped},
                          {"shard", shard}},
                   1) +
         '\n';
}

// It is read as far as it is whole.
std::string report_of_log(const Path& folder, std::string_view log) {
  std::vector<Object> lines;
  for (const std::string_view line : split(log.substr(0, log.rfind('\n') + 1), '\n')) {
    if (!Json::accept(line)) break;
    lines.push_back(parse_object(line));
  }
  if (lines.empty()) return "";
  const Object& plan = lines[0];
  if (plan.at("format") != format_version)
    throw InputError((folder / results_file).native() + " needs a newer derail");
  Object scenarios = Object::array();
  std::string begun;
  for (Object& line : lines) {
    begun = line.value("begun", "");
    if (line.contains("result")) scenarios.push_back(std::move(line["result"]));
  }
  while (scenarios.size() < plan.at("planned").size()) {
    scenarios.push_back(unfinished(plan["planned"].at(scenarios.size()), folder, begun,
                                   begun.empty()
                                       ? "derail was cut short before it began this scenario"
                                       : "derail was cut short before it had judged this scenario"));
    begun.clear();
  }
  return report_of(scenarios, plan.at("skipped"), plan.at("shard"));
}

std::set<Path> folders_with_histories(const Path& folder) {
  if (is_a_history(folder / "history.jsonl") || is_a_history(folder / "baseline/history.jsonl")) return {"."};
  std::set<Path> found;
  for (const char* pattern : {"*/history.jsonl", "*/baseline/history.jsonl"}) {
    for (const Path& file : expand_glob(folder, pattern)) {
      if (is_a_history(file)) found.insert(*file.lexically_relative(folder).begin());
    }
  }
  return found;
}

std::string report_of_histories(const Path& folder) {
  Object scenarios = Object::array();
  for (const Path& place : folders_with_histories(folder)) {
    scenarios.push_back(unfinished(normalized(std::filesystem::absolute(folder / place)).filename(), folder,
                                   place, "there is a history, and no verdict was saved with it"));
  }
  return report_of(scenarios, Object::array(), {});
}

}  // namespace

std::string FolderNames::next(const std::string& scenario) {
  std::string plain = scenario.empty() ? "scenario" : scenario.substr(0, 100);
  for (char& c : plain) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  std::string unique = plain;
  for (int count = 2; !taken_.insert(unique).second; ++count) unique = fmt::format("{}-{}", plain, count);
  return unique;
}

ReportFolder::ReportFolder(Path folder, const std::vector<Scenario>& scenarios, Shard shard,
                           const std::string& work)
    : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error || access(folder_.c_str(), W_OK | X_OK) < 0)
    throw InputError(
        SystemError("write a report to", folder_.native(), error ? error.value() : errno).what());
  // Two runs would read each other's histories. Not every file system has locks, and that is no reason to
  // stop.
  lock_.reset(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
    throw InputError("another run of derail is writing its report to " + folder_.native());
  check_report_is_ours(folder_);
  FolderNames names;
  for (const Scenario& scenario : scenarios) {
    if (scenario.skipped_because.empty()) check_results_are_ours(folder_ / names.next(scenario.name));
  }
  for (const char* name : {results_file, "report.json", page_file, junit_file, trace_file})
    unlink((folder_ / name).c_str());

  Object plan = {{"derail", "results"},
                 {"format", format_version},
                 {"planned", Object::array()},
                 {"skipped", Object::array()},
                 {"shard", nullptr}};
  for (const Scenario& scenario : scenarios) {
    scenario.skipped_because.empty()
        ? plan["planned"].push_back(scenario.name)
        : plan["skipped"].push_back({{"name", scenario.name}, {"because", scenario.skipped_because}});
  }
  if (shard.count > 0)
    plan["shard"] = {{"number", shard.number},
                     {"count", shard.count},
                     {"work", fmt::format("{:016x}", digest_of(work, 0))}};
  file_ = open_file(folder_ / results_file, O_WRONLY | O_CREAT | O_TRUNC);
  append(dump_json(plan));
}

void ReportFolder::append(const std::string& line) {
  log_ += line + '\n';
  try {
    if (file_) write_all(file_.get(), line + '\n', results_file);
  } catch (const SystemError&) {
    file_.reset();  // It reads as cut short. If the disk stays full, `finish` says so.
  }
}

Path ReportFolder::begin(const Scenario& scenario) {
  current_ = names_.next(scenario.name);
  remove_all_results(folder_ / current_);
  append(dump_json(Object{{"begun", current_.native()}}));
  return folder_ / current_;
}

void ReportFolder::end(const Scenario& scenario, const ScenarioResult& result) {
  append(fmt::format(R"({{"result":{}}})", encode_result(scenario, result, folder_, current_)));
}

void ReportFolder::finish() const {
  const std::string json = report_of_log(folder_, log_);
  const SavedReport report = parse_report(json);
  // If a view cannot be written, a failure stands and a pass does not.
  if (report.verdict != Verdict::pass) publish(folder_ / "report.json", json);
  write_views(folder_, report);
  if (report.verdict == Verdict::pass) publish(folder_ / "report.json", json);
}

bool holds_a_report(const Path& folder) {
  return is_present(folder / "report.json") || is_present(folder / results_file);
}

bool holds_histories(const Path& folder) { return !folders_with_histories(folder).empty(); }

bool is_being_written(const Path& folder) {
  const ScopedFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(lock.get(), LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool has_begun_in(const Path& folder, const std::string& name) {
  return try_read_file(folder / results_file).value_or("").find(dump_json(Object{{"begun", name}})) !=
         std::string::npos;
}

StoredReport read_report(const Path& folder) {
  const auto content = [&](const char* name) {
    return is_present(folder / name) ? read_file(folder / name, largest_report) : "";
  };
  const std::string stored = content("report.json");
  if (Json::accept(stored)) return {stored};
  if (std::string recovered = report_of_log(folder, content(results_file)); !recovered.empty())
    return {std::move(recovered), true};
  return is_present(folder / "report.json") ? StoredReport{stored}
                                            : StoredReport{report_of_histories(folder), true};
}

}  // namespace derail
