#include "derail/scenarios/report/json_report.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cctype>
#include <set>

#include "derail/checkpoint/journal/disk_state.h"
#include "derail/core/json.h"
#include "derail/core/signals.h"
#include "derail/scenarios/checks/hangs.h"

namespace derail {
namespace {

using Object = nlohmann::ordered_json;

constexpr int format_version = 1;

Object text_or_null(const std::string& text) { return text.empty() ? Object() : Object(text); }

Object stack_of(const std::vector<Frame>& frames) {
  Object stack = Object::array();
  for (const Frame& frame : frames) {
    Object entry = {{"function", text_or_null(frame.function)},
                    {"file", text_or_null(frame.file)},
                    {"line", frame.line > 0 ? Object(frame.line) : Object()},
                    {"language", frame.language == Language::python ? "python" : "native"}};
    if (!frame.signature.empty()) entry["signature"] = frame.signature;
    if (frame.language == Language::native) {
      entry["module"] = text_or_null(frame.module);
      entry["offset"] = fmt::format("{:#x}", frame.offset);
      entry["inlined"] = frame.inlined;
    }
    if (frame.omitted_after > 0) entry["omitted_after"] = frame.omitted_after;
    stack.push_back(std::move(entry));
  }
  return stack;
}

Object process_of(const ProcessStacks& process) {
  Object entry = {{"pid", process.pid},
                  {"rank", process.rank},
                  {"program", process.program},
                  {"note", text_or_null(process.note)},
                  {"threads", Object::array()}};
  for (const ThreadStack& thread : process.threads) {
    entry["threads"].push_back(
        {{"id", thread.id}, {"name", thread.name}, {"stack", stack_of(thread.frames)}});
  }
  return entry;
}

Object crash_of(const JudgedCrash& judged) {
  const Crashed& crash = *judged.event;
  Object entry = {{"signal", signal_name(crash.signal)},
                  {"description", signal_description(crash.signal)},
                  {"address", crash.address ? Object(fmt::format("{:#x}", *crash.address)) : Object()},
                  {"detail", text_or_null(crash.detail)},
                  {"last_step", crash.last_step},
                  {"cause", name_of(judged.cause)}};
  entry.update(process_of(crash.process));
  return entry;
}

Object exit_of(const Ending& ending, const TaskExited& exit) {
  const bool by_signal = exit.status.signal != 0;
  Object entry = {{"task", ending.who.task},
                  {"attempt", ending.who.number},
                  {"code", by_signal ? Object() : Object(exit.status.code)},
                  {"signal", by_signal ? Object(signal_name(exit.status.signal)) : Object()},
                  {"cause", name_of(ending.cause)},
                  {"stack", Object::array()},
                  {"crashes", Object::array()}};
  if (exit.exception) {
    entry["exception"] = {{"message", exit.exception->message}, {"stack", stack_of(exit.exception->frames)}};
    entry["stack"] = entry["exception"]["stack"];
  }
  for (const JudgedCrash& crash : ending.crashes) entry["crashes"].push_back(crash_of(crash));
  if (!ending.crashes.empty() && !entry["crashes"][0]["threads"].empty())
    entry["stack"] = entry["crashes"][0]["threads"][0]["stack"];
  return entry;
}

Object hangs_of(const History& history) {
  Object hangs = Object::array();
  for (const auto stall : history.all<Stalled>()) {
    const Diagnosis diagnosis = diagnose(*stall);
    for (const StalledTask& task : stall->tasks) {
      Object entry = {{"task", task.who.task},
                      {"attempt", task.who.number},
                      {"culprit", diagnosis.culprits.contains(task.who.task)},
                      {"diagnosis", diagnosis.summary},
                      {"waits_at", text_or_null(task.waits_at)},
                      {"last_step", task.last_step},
                      {"stack", stack_of(main_stack(task))},
                      {"processes", Object::array()}};
      for (const ProcessStacks& process : task.processes) entry["processes"].push_back(process_of(process));
      hangs.push_back(std::move(entry));
    }
  }
  return hangs;
}

Object exploration_of(const Exploration& exploration) {
  constexpr std::array safeties = {"untried", "safe", "unsafe"};
  Object entry = {{"faults", Object::object()},
                  {"runs", Object::array()},
                  {"plan", fmt::format("{:016x}", exploration.plan)}};
  for (const auto& [fault, counts] : exploration.tallies) {
    entry["faults"][fault] = {{"points", counts.points()},     {"tried", counts.tried},
                              {"identical", counts.identical}, {"late", counts.late},
                              {"untried", counts.untried},     {"unsafe", counts.unsafe}};
  }
  const Exploration::Warmth& warmth = exploration.warmth;
  entry["warm_start"] = {{"trials", warmth.trials},
                         {"repeated_cold", warmth.repeated_cold},
                         {"modules", warmth.modules},
                         {"left_out", warmth.left_out},
                         {"why_cold", warmth.why_cold.empty() ? Object() : Object(warmth.why_cold)}};
  if (std::vector<Duration> times = exploration.trial_times; !times.empty()) {
    std::sort(times.begin(), times.end());
    entry["median_trial_seconds"] = std::chrono::duration<double>(times[times.size() / 2]).count();
  }
  for (const Exploration::Run& run : exploration.runs) {
    Object saves = Object::array();
    for (const Exploration::Save& save : run.saves) {
      Object calls = Object::array();
      for (const Exploration::Call& call : save.calls) {
        calls.push_back({{"op", call.op}, {"path", call.path}, {"by", call.by}});
        for (const auto& [fault, safety] : call.safety)
          calls.back()[fault] = safeties.at(static_cast<size_t>(safety));
      }
      saves.push_back({{"after_step", save.after_step}, {"calls", std::move(calls)}});
    }
    entry["runs"].push_back({{"title", text_or_null(run.title)}, {"saves", std::move(saves)}});
  }
  return entry;
}

Object figure_of(const Campaign::Figure& figure) {
  if (figure.count == 0) return {};
  return {{"count", figure.count},
          {"mean", figure.sum / static_cast<double>(figure.count)},
          {"most", figure.most}};
}

Object campaign_of(const Campaign& campaign) {
  Object entry = {{"seed", campaign.seed},        {"runs", campaign.runs},       {"failed", campaign.failed},
                  {"unclear", campaign.unclear},  {"resumed", campaign.resumed}, {"faults", Object::object()},
                  {"left_out", campaign.left_out}};
  for (const auto& [name, kind] : campaign.kinds) {
    entry["faults"][name] = {{"family", kind.family},
                             {"drawn", kind.drawn},
                             {"fired", kind.fired},
                             {"during_recovery", kind.during_recovery},
                             {"seconds_to_detect", figure_of(kind.seconds_to_detect)},
                             {"seconds_to_recover", figure_of(kind.seconds_to_recover)},
                             {"steps_lost", figure_of(kind.steps_lost)}};
  }
  return entry;
}

}  // namespace

struct JsonReport::Content {
  Verdict verdict = Verdict::pass;
  Object scenarios = Object::array();
  Object skipped = Object::array();
  Object shard;
  std::set<std::string> folders;
};

JsonReport::JsonReport(Path folder) : folder_(std::move(folder)), content_(std::make_unique<Content>()) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error || access(folder_.c_str(), W_OK | X_OK) < 0) {
    throw InputError(
        SystemError("write a report to", folder_.native(), error ? error.value() : errno).what());
  }
  unlink((folder_ / "report.json").c_str());
}

JsonReport::~JsonReport() = default;

Path JsonReport::folder_for(const std::string& name) {
  std::string plain = name.empty() ? "scenario" : name.substr(0, 100);
  for (char& c : plain) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  std::string unique = plain;
  for (int count = 2; !content_->folders.insert(unique).second; ++count)
    unique = fmt::format("{}-{}", plain, count);
  return folder_ / unique;
}

void JsonReport::add(const ScenarioResult& result) {
  const History& history = result.history();
  const Verdict verdict = result.judgement.verdict();
  content_->verdict = std::max(content_->verdict, verdict);
  Object entry = {{"name", result.name},
                  {"verdict", name_of(verdict)},
                  {"outcome", name_of(history.outcome())},
                  {"trials", result.exploration  ? result.exploration->trials
                             : result.campaign   ? result.campaign->runs
                             : result.runs.trial ? 1
                                                 : 0},
                  {"seconds", std::chrono::duration<double>(result.elapsed).count()},
                  {"findings", Object::array()},
                  {"confirmed", result.judgement.confirmed},
                  {"exits", Object::array()},
                  {"hangs", hangs_of(history)}};
  if (result.exploration) entry["exploration"] = exploration_of(*result.exploration);
  if (result.campaign) entry["campaign"] = campaign_of(*result.campaign);
  for (const Finding& finding : result.judgement.findings) {
    const Path file = finding.replay.empty() ? result.replay : Path(finding.replay);
    const std::string replay = file.empty() ? "" : file.lexically_relative(folder_);
    entry["findings"].push_back({{"kind", finding.kind},
                                 {"severity", name_of(finding.severity)},
                                 {"message", finding.message},
                                 {"expected", finding.expected},
                                 {"replay", text_or_null(replay)}});
    if (const auto& shrinking = finding.shrinking) {
      entry["findings"].back().update({{"run", shrinking->run},
                                       {"runs", shrinking->runs},
                                       {"faults", shrinking->faults},
                                       {"replays", shrinking->replays},
                                       {"reproduced", shrinking->reproduced}});
    }
    if (const auto& origin = finding.origin) {
      entry["findings"].back().update({{"fault", origin->fault},
                                       {"crash_points", origin->crash_points},
                                       {"diagnosis", origin->diagnosis},
                                       {"rank", origin->rank},
                                       {"operation", text_or_null(origin->operation)},
                                       {"source", text_or_null(origin->source)},
                                       {"fix", origin->fix}});
    }
  }
  const Endings endings(history, result.grace);
  std::map<Attempt, std::string> nodes;
  for (const auto start : history.all<TaskStarted>()) nodes[start->who] = start->node;
  for (const Ending& ending : endings.all()) {
    if (!ending.exit) continue;
    entry["exits"].push_back(exit_of(ending, **ending.exit));
    if (!nodes[ending.who].empty()) entry["exits"].back()["node"] = nodes[ending.who];
  }
  content_->scenarios.push_back(std::move(entry));
}

void JsonReport::add_skipped(const Scenario& scenario) {
  content_->skipped.push_back({{"name", scenario.name}, {"because", scenario.skipped_because}});
}

void JsonReport::note_shard(int number, int count, const std::string& work) {
  content_->shard = {
      {"number", number}, {"count", count}, {"work", fmt::format("{:016x}", digest_of(work, 0))}};
}

void JsonReport::write() const {
  const bool is_all_skipped = content_->scenarios.empty() && content_->shard.is_null();
  const Object report = {{"format", format_version},
                         {"verdict", name_of(is_all_skipped ? Verdict::inconclusive : content_->verdict)},
                         {"scenarios", content_->scenarios},
                         {"skipped", content_->skipped},
                         {"shard", content_->shard}};
  // Not synced: a report is not worth the milliseconds that this would add to every run.
  const Path temporary = folder_ / ".report.json.tmp";
  write_file(temporary, dump_json(report, 1) + '\n');
  std::filesystem::rename(temporary, folder_ / "report.json");
}

}  // namespace derail
