#include "derail/scenarios/report/json_report.h"

#include <fmt/core.h>

#include "derail/core/signals.h"
#include "derail/scenarios/checks/hangs.h"
#include "derail/scenarios/report/ordered_json.h"
#include "derail/scenarios/report/saved.h"
#include "derail/scenarios/report/summary.h"

namespace derail {
namespace {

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

Object sources_of(const Scenario& scenario, const ScenarioResult& result) {
  SourceLines found;
  collect_source_lines(result.history(), scenario.job.source, found);
  for (const Finding& finding : result.judgement.findings) {
    if (!finding.replay.empty())
      collect_source_lines(read_run({}, Path(finding.replay).parent_path()).history, scenario.job.source,
                           found);
  }
  Object sources = Object::array();
  for (const auto& [place, excerpt] : found) {
    sources.push_back({{"file", place.first},
                       {"line", place.second},
                       {"name", excerpt.name},
                       {"first", excerpt.first},
                       {"text", excerpt.lines}});
  }
  return sources;
}

}  // namespace

std::string encode_result(const Scenario& scenario, const ScenarioResult& result, const Path& report_folder,
                          const Path& folder) {
  const History& history = result.history();
  const Verdict verdict = result.judgement.verdict();
  Object entry = {{"name", result.name},
                  {"verdict", name_of(verdict)},
                  {"headline", headline_of(result)},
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
  for (const JobProfile::Fact& fact : result.profile.facts)
    entry["learned"].push_back({{"topic", fact.topic}, {"text", fact.text}, {"evidence", fact.evidence}});
  if (result.exploration) entry["exploration"] = exploration_of(*result.exploration);
  if (result.campaign) entry["campaign"] = campaign_of(*result.campaign);
  for (const Finding& finding : result.judgement.findings) {
    const Path file = finding.replay.empty() ? result.replay : Path(finding.replay);
    const std::string replay = file.empty() ? "" : file.lexically_relative(report_folder);
    entry["findings"].push_back({{"kind", name_of(finding.kind)},
                                 {"severity", name_of(finding.severity)},
                                 {"message", finding.message},
                                 {"expected", finding.expected},
                                 {"replay", text_or_null(replay)}});
    if (finding.reason != Reason::other) entry["findings"].back()["reason"] = name_of(finding.reason);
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
                                       {"fix", origin->fix},
                                       {"moment", origin->moment},
                                       {"symptom", origin->symptom}});
    }
  }
  const ExitAttribution endings(history, result.grace);
  std::map<Attempt, std::string> nodes;
  for (const auto start : history.all<TaskStarted>()) nodes[start->who] = start->node;
  for (const Ending& ending : endings.all()) {
    if (!ending.exit) continue;
    entry["exits"].push_back(exit_of(ending, **ending.exit));
    if (!nodes[ending.who].empty()) entry["exits"].back()["node"] = nodes[ending.who];
  }
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(report_folder / folder / "history.jsonl", error);
  entry.update({{"folder", text_or_null(folder)},
                {"history_bytes", error || folder.empty() ? Object() : Object(bytes)},
                {"settings",
                 {{"grace", result.grace.count()},
                  {"tolerance", scenario.expect.tolerance},
                  {"ignore", scenario.expect.ignore}}},
                {"sources", sources_of(scenario, result)}});
  return dump_json(entry);
}

}  // namespace derail
