#include "derail/inject/fault.h"

#include "derail/core/signals.h"
#include "derail/inject/kinds.h"

#include <fmt/core.h>

#include <array>

namespace derail {

const std::vector<std::pair<std::string, Loss>>& losses() {
  using enum Loss;
  static const std::vector<std::pair<std::string, Loss>> table = {
      {"all", all}, {"data", data}, {"tail", tail}, {"zeros", zeros}, {"names", names}, {"nothing", nothing}};
  return table;
}

const std::vector<std::pair<std::string, S3Error>>& s3_errors() {
  using enum S3Error;
  static const std::vector<std::pair<std::string, S3Error>> table = {{"access-denied", access_denied},
                                                                     {"internal-error", internal_error},
                                                                     {"slow-down", slow_down},
                                                                     {"stall", stall},
                                                                     {"error-in-200", error_in_200}};
  return table;
}

const std::vector<std::pair<std::string, Direction>>& directions() {
  using enum Direction;
  static const std::vector<std::pair<std::string, Direction>> table = {
      {"both", both}, {"in", in}, {"out", out}};
  return table;
}

const std::vector<std::pair<std::string, ProcessChoice>>& process_choices() {
  using enum ProcessChoice;
  static const std::vector<std::pair<std::string, ProcessChoice>> table = {
      {"workload", workload}, {"launcher", launcher}, {"loader", loader},
      {"first", first},       {"srun", srun},         {"all", all}};
  return table;
}

const std::string& name_of(ProcessChoice choice) {
  return process_choices()[static_cast<size_t>(choice)].first;
}

bool needs_python_hook(const Fault& fault) {
  return fault.when.line || type_of(fault.kind) == FaultType::raise;
}

std::string describe_loss(Loss loss, const std::string& only) {
  constexpr std::array texts = {"all that is unsynced is lost",
                                "unsynced data is lost",
                                "unsynced data is cut short",
                                "unsynced data is zeroed",
                                "unsynced changes to folders are undone",
                                "nothing is lost"};
  const char* text = texts.at(static_cast<size_t>(loss));
  return only.empty() ? text : fmt::format("{} in {}", text, only);
}

std::string describe_action(const Fault& fault) {
  constexpr std::array processes = {"",     "the launcher", "a loader's worker", "the first process",
                                    "srun", "all processes"};
  std::string text = fault.kind;
  const FaultType type = type_of(fault.kind);
  if (type == FaultType::preempt && fault.signal != 0) text += " with " + signal_name(fault.signal);
  if (type == FaultType::raise) text += " of " + fault.exception;
  if (type == FaultType::s3_error) text += " " + s3_errors().at(static_cast<size_t>(fault.s3_error)).first;
  if (type == FaultType::replace_node) text += fmt::format(" {}", fault.index.value_or(0));
  if (fault.process != ProcessChoice::workload)
    return fmt::format("{} on {}{}", text, processes.at(static_cast<size_t>(fault.process)),
                       fault.target == "all" ? "" : " of " + fault.target);
  return fault.target == "all" ? text : fmt::format("{} on {}", text, fault.target);
}

std::string describe(const Fault& fault) {
  const Trigger& when = fault.when;
  std::string text = describe_action(fault);
  if (when.line) text += " at " + *when.line;
  if (when.step) text += fmt::format(" at step {}", *when.step);
  if (when.epoch) text += fmt::format(" at epoch {}", *when.epoch);
  if (when.point) text += fmt::format(" at point '{}'", *when.point);
  if (when.output) text += fmt::format(" at output '{}'", *when.output);
  if (when.after) text += fmt::format(" after {}", format_duration(*when.after));
  if (const auto& file = when.file) {
    const std::string moment = file->bytes      ? fmt::format("{} bytes into", *file->bytes)
                               : file->is_after ? "after"
                                                : "before";
    text += fmt::format(" {} a {} of {}", moment, file->op ? name_of(*file->op) : "change",
                        file->path.empty() ? "any file" : file->path);
    if (!file->by.empty()) text += " by " + file->by;
  }
  if (when.nth > 1) text += fmt::format(" (occurrence {})", when.nth);
  if (when.attempt) text += fmt::format(" in attempt {}", *when.attempt);
  return text;
}

}  // namespace derail
