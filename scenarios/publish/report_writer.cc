#include "derail/scenarios/publish/report_writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include "derail/checkpoint/storage/disk_state.h"
#include "derail/scenarios/publish/ownership.h"
#include "derail/scenarios/publish/views.h"

namespace derail {

ReportWriter::ReportWriter(Path folder, const std::vector<Scenario>& scenarios, Shard shard,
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
  ResultsLog::Header header;
  for (const Scenario& scenario : scenarios) {
    scenario.skipped_because.empty() ? header.planned.push_back(scenario.name)
                                     : header.skipped.push_back({scenario.name, scenario.skipped_because});
  }
  if (shard.count > 0) header.shard = {shard.number, shard.count, fmt::format("{:016x}", digest_of(work, 0))};
  FolderNames names;
  for (const std::string& name : header.planned) check_results_are_ours(folder_ / names.next(name));
  for (const char* name : {results_file, json_file, page_file, junit_file, trace_file})
    unlink((folder_ / name).c_str());
  file_ = open_file(folder_ / results_file, O_WRONLY | O_CREAT | O_TRUNC);
  append(encode_log_header(header));
}

void ReportWriter::append(const std::string& line) {
  log_ += line;
  try {
    if (file_) write_all(file_.get(), line, results_file);
  } catch (const SystemError&) {
    file_.reset();  // It reads as cut short. If the disk stays full, `finish` says so.
  }
}

Path ReportWriter::begin(const Scenario& scenario) {
  current_ = names_.next(scenario.name);
  remove_all_results(folder_ / current_);
  append(encode_log_line({.begun = current_}));
  return folder_ / current_;
}

void ReportWriter::end(const Scenario& scenario, const ScenarioResult& result) {
  append(encode_log_line({.result = report_of(scenario, result, folder_, current_)}));
}

void ReportWriter::finish() const {
  // From the log's text, so that the views show nothing that `derail report` could not.
  const Report report = report_of(decode_log(log_, folder_ / results_file).value(), folder_);
  // If a view cannot be written, a failure stands and a pass does not.
  if (report.verdict != Verdict::pass) write_json(folder_, report);
  write_views(folder_, report);
  if (report.verdict == Verdict::pass) write_json(folder_, report);
}

bool is_being_written(const Path& folder) {
  const ScopedFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return flock(lock.get(), LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

}  // namespace derail
