// Each struct has one `list_keys`, which names its keys in order and serves both reading and writing.
#include "derail/scenarios/report/report_json.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/json.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/scenarios/report/json_keys.h"

namespace derail {
namespace {

constexpr int report_format = 1;

struct NewerFormat {};

struct ReportTag;
using Keys = JsonKeys<ReportTag>;

template <typename Value>
void list_keys(Keys& keys, std::map<std::string, Value>& map) {
  for (auto& [key, value] : map) keys.required(key, value);
  for (auto& [key, json] : keys.entries()) Keys::transfer(Keys::Direction::read, json, map[key]);
}

void list_keys(Keys& keys, Frame& frame) {
  keys.or_null("function", frame.function);
  keys.or_null("file", frame.file);
  keys.or_null("line", frame.line, frame.line > 0);
  std::string language = frame.language == Language::python ? "python" : "native";
  keys.plain("language", language);
  frame.language = language == "python" ? Language::python : Language::native;
  keys.or_absent("signature", frame.signature, !frame.signature.empty());
  if (frame.language == Language::native) {
    keys.or_null("module", frame.module);
    keys.hexadecimal("offset", frame.offset, "0x");
    keys.plain("inlined", frame.inlined);
  }
  keys.or_absent("omitted_after", frame.omitted_after, frame.omitted_after > 0);
}

void list_keys(Keys& keys, ThreadStack& thread) {
  keys.plain("id", thread.id);
  keys.plain("name", thread.name);
  keys.plain("stack", thread.frames);
}

void list_keys(Keys& keys, ProcessStacks& process) {
  keys.plain("pid", process.pid);
  keys.plain("rank", process.rank);
  keys.plain("program", process.program);
  keys.or_null("note", process.note);
  keys.plain("threads", process.threads);
}

void list_keys(Keys& keys, Exception& exception) {
  keys.plain("message", exception.message);
  keys.plain("stack", exception.frames);
}

void list_keys(Keys& keys, ScenarioReport::Crash& crash) {
  Crashed& event = crash.event;
  keys.signal("signal", event.signal);
  keys.derived("description", signal_description(event.signal));
  if (keys.has_part("address", event.address)) keys.hexadecimal("address", *event.address, "0x");
  if (!event.address) keys.derived("address", event.address);
  keys.or_null("detail", event.detail);
  keys.plain("last_step", event.last_step);
  keys.named("cause", crash.cause, Cause::stopped);
  list_keys(keys, event.process);
}

void list_keys(Keys& keys, RankExited& exit) {
  keys.plain("rank", exit.rank);
  keys.or_null("code", exit.status.code, exit.status.signal == 0);
  keys.signal("signal", exit.status.signal);
  keys.or_absent("exception", exit.exception, exit.exception.has_value());
}

std::vector<Frame> stack_of_exit(const ScenarioReport::Exit& exit) {
  if (!exit.crashes.empty() && !exit.crashes[0].event.process.threads.empty())
    return exit.crashes[0].event.process.threads[0].frames;
  return exit.event.exception ? exit.event.exception->frames : std::vector<Frame>();
}

void list_keys(Keys& keys, ScenarioReport::Exit& exit) {
  TaskExited& event = exit.event;
  keys.plain("task", event.who.task);
  keys.plain("attempt", event.who.number);
  keys.or_null("code", event.status.code, event.status.signal == 0);
  keys.signal("signal", event.status.signal);
  keys.named("cause", exit.cause, Cause::stopped);
  keys.derived("stack", stack_of_exit(exit));
  keys.plain("crashes", exit.crashes);
  keys.or_absent("exception", event.exception, event.exception.has_value());
  keys.or_absent("node", exit.node, !exit.node.empty());
  keys.or_absent("ranks", exit.ranks, !exit.ranks.empty());
}

void list_keys(Keys& keys, ScenarioReport::Hang& hang) {
  keys.plain("task", hang.task.who.task);
  keys.plain("attempt", hang.task.who.number);
  keys.plain("culprit", hang.is_culprit);
  keys.plain("diagnosis", hang.diagnosis);
  keys.or_null("waits_at", hang.task.waits_at);
  keys.plain("last_step", hang.task.last_step);
  keys.derived("stack", main_stack(hang.task));
  keys.plain("processes", hang.task.processes);
}

Severity severity_named(std::string_view name) {
  return name == "error" ? Severity::error : name == "warning" ? Severity::warning : Severity::inconclusive;
}

void list_keys(Keys& keys, StateSource& source) {
  keys.plain("file", source.file);
  keys.plain("line", source.line);
  keys.or_null("function", source.function);
  keys.plain("action", source.action);
}

void list_keys(Keys& keys, StateDiagnosis::Part& part) {
  StatePart& seen = part.seen;
  keys.plain("kind", seen.kind);
  keys.plain("name", seen.name);
  keys.plain("rank", part.rank);
  keys.plain("equal", seen.is_equal);
  if (!keys.is_reading() && seen.fix.empty()) return;
  keys.plain("why", seen.why);
  keys.plain("proved", part.is_proved);
  if (keys.has_part("source", seen.source)) keys.plain("source", *seen.source);
  if (!seen.source) keys.derived("source", seen.source);
  keys.or_null("detail", seen.detail);
  keys.plain("fix", seen.fix);
}

void list_keys(Keys& keys, StateDiagnosis& state) {
  keys.plain("step", state.step);
  keys.or_null("proof", state.proof);
  keys.plain("samples", state.samples);
  keys.or_null("next_save", state.next_save);
  keys.plain("notes", state.notes);
  keys.count("trials", state.trials);
  keys.plain("other_parts", state.others);
}

void list_keys(Keys& keys, Finding& finding) {
  keys.named("kind", finding.kind, finding_kind_named);
  keys.named("severity", finding.severity, severity_named);
  keys.required("message", finding.message);
  keys.plain("expected", finding.expected);
  keys.or_null("replay", finding.replay);
  if (keys.is_reading() || finding.reason != Reason::other)
    keys.named("reason", finding.reason, Reason::thin_shard);
  if (auto& state = finding.state; keys.has_part("lost_state", state)) {
    keys.plain("lost_state", state->lost);
    keys.plain("state", *state);
  }
  if (auto& shrinking = finding.shrinking; keys.has_part("replays", shrinking)) {
    keys.count("run", shrinking->run);
    keys.count("runs", shrinking->runs);
    keys.plain("faults", shrinking->faults);
    keys.plain("replays", shrinking->replays);
    keys.plain("reproduced", shrinking->reproduced);
  }
  if (auto& origin = finding.origin; keys.has_part("diagnosis", origin)) {
    keys.plain("fault", origin->fault);
    keys.count("crash_points", origin->crash_points);
    keys.plain("diagnosis", origin->diagnosis);
    keys.plain("rank", origin->rank);
    keys.or_null("operation", origin->operation);
    keys.or_null("source", origin->source);
    keys.plain("fix", origin->fix);
    keys.plain("moment", origin->moment);
    keys.plain("symptom", origin->symptom);
  }
}

void list_keys(Keys& keys, JobProfile::Fact& fact) {
  keys.plain("topic", fact.topic);
  keys.plain("text", fact.text);
  keys.plain("evidence", fact.evidence);
}

void list_keys(Keys& keys, Exploration::Tally& tally) {
  keys.derived("points", tally.points());
  keys.count("tried", tally.tried);
  keys.count("identical", tally.identical);
  keys.count("late", tally.late);
  keys.count("untried", tally.untried);
  keys.count("unsafe", tally.unsafe);
  keys.count("rejoined", tally.rejoined);
  keys.count("rejoined_in_memory", tally.rejoined_in_memory);
  keys.count("inferred", tally.inferred);
  keys.count("remembered", tally.remembered);
  keys.count("uncompared", tally.uncompared);
}

void list_keys(Keys& keys, Exploration::SignalAnswers& answers) {
  keys.count("caught", answers.caught);
  keys.count("saved_and_stopped", answers.saved_and_stopped);
}

void list_keys(Keys& keys, Exploration::Call& call) {
  keys.required("op", call.op);
  keys.required("path", call.path);
  keys.required("by", call.by);
  // Each further key is a fault.
  for (const auto& [fault, safety] : call.safety) keys.derived(fault, std::string(name_of(safety)));
  for (const auto& [key, json] : keys.entries()) {
    for (const Safety safety : {Safety::untried, Safety::safe, Safety::unsafe}) {
      if (key != "op" && key != "path" && key != "by" && json == name_of(safety)) call.safety[key] = safety;
    }
  }
}

void list_keys(Keys& keys, Exploration::Save& save) {
  keys.plain("after_step", save.after_step);
  keys.required("calls", save.calls);
}

void list_keys(Keys& keys, Exploration::Run& run) {
  keys.or_null("title", run.title);
  keys.required("saves", run.saves);
}

void list_keys(Keys& keys, decltype(Exploration::warm_start)& warm_start) {
  keys.count("trials", warm_start.trials);
  keys.count("repeated_cold", warm_start.repeated_cold);
  keys.count("modules", warm_start.modules);
  keys.plain("left_out", warm_start.left_out);
  keys.or_null("why_cold", warm_start.why_cold);
}

void list_keys(Keys& keys, Exploration& exploration) {
  keys.required("faults", exploration.tallies);
  keys.required("runs", exploration.runs);
  keys.hexadecimal("plan", exploration.plan, "", 16);
  keys.plain("warm_start", exploration.warm_start);
  keys.plain("signals", exploration.signals);
  // Of the times only the median is stored.
  std::vector<Duration>& times = exploration.trial_times;
  if (keys.has("median_trial_seconds")) times.resize(1);
  std::sort(times.begin(), times.end());
  if (!times.empty()) keys.seconds("median_trial_seconds", times[times.size() / 2]);
}

void list_keys(Keys& keys, Campaign::Statistic& figure) {
  double mean = mean_of(figure);
  keys.count("count", figure.count);
  keys.plain("mean", mean);
  keys.plain("most", figure.most);
  figure.sum = mean * static_cast<double>(figure.count);
}

void list_keys(Keys& keys, Campaign::Kind& kind) {
  keys.plain("family", kind.family);
  keys.count("drawn", kind.drawn);
  keys.count("fired", kind.fired);
  keys.count("during_recovery", kind.during_recovery);
  keys.or_null("seconds_to_detect", kind.seconds_to_detect, kind.seconds_to_detect.count > 0);
  keys.or_null("seconds_to_recover", kind.seconds_to_recover, kind.seconds_to_recover.count > 0);
  keys.or_null("steps_lost", kind.steps_lost, kind.steps_lost.count > 0);
}

void list_keys(Keys& keys, Campaign& campaign) {
  keys.required("seed", campaign.seed);
  keys.count("runs", campaign.runs);
  keys.count("failed", campaign.failed);
  keys.count("unclear", campaign.inconclusive);
  if (!keys.has("unclear")) throw DamagedReport("a campaign does not say how many runs were not judged");
  keys.count("resumed", campaign.resumed);
  keys.required("faults", campaign.kinds);
  keys.plain("left_out", campaign.left_out);
}

void list_keys(Keys& keys, ScenarioReport::Settings& settings) {
  int64_t nanoseconds = settings.grace.count();
  keys.plain("grace", nanoseconds);
  settings.grace = std::clamp(Duration(nanoseconds), Duration(), from_seconds(most_seconds));
  keys.plain("tolerance", settings.tolerance);
  keys.plain("ignore", settings.ignore);
}

using SourceEntry = std::pair<std::pair<std::string, int>, Excerpt>;

void list_keys(Keys& keys, SourceEntry& entry) {
  keys.required("file", entry.first.first);
  keys.required("line", entry.first.second);
  keys.required("name", entry.second.name);
  keys.required("first", entry.second.first);
  keys.required("text", entry.second.lines);
}

void list_keys(Keys& keys, ScenarioReport& scenario) {
  keys.required("name", scenario.name);
  keys.named("verdict", scenario.verdict, verdict_named);
  keys.or_absent("headline", scenario.headline, !scenario.headline.empty());
  keys.named("outcome", scenario.outcome, Outcome::interrupted);
  keys.count("trials", scenario.trials);
  keys.seconds("seconds", scenario.elapsed);
  keys.required("findings", scenario.judgement.findings);
  if (keys.is_reading()) scenario.judgement.sort();
  keys.plain("confirmed", scenario.judgement.confirmed);
  keys.plain("exits", scenario.exits);
  keys.plain("hangs", scenario.hangs);
  keys.or_absent("learned", scenario.profile.facts, !scenario.profile.facts.empty());
  keys.or_absent("exploration", scenario.exploration, scenario.exploration.has_value());
  keys.or_absent("campaign", scenario.campaign, scenario.campaign.has_value());
  std::string folder = scenario.folder;
  if (scenario.lacks_details) return keys.or_absent("folder", folder, !folder.empty());
  keys.or_null("folder", folder);
  scenario.folder = folder;
  scenario.lacks_details = !keys.has("folder");
  keys.plain("history_bytes", scenario.history_bytes);
  keys.plain("settings", scenario.settings);
  std::vector<SourceEntry> sources(scenario.sources.begin(), scenario.sources.end());
  keys.plain("sources", sources);
  scenario.sources = {sources.begin(), sources.end()};
}

void list_keys(Keys& keys, SkippedScenario& skipped) {
  keys.required("name", skipped.name);
  keys.required("because", skipped.because);
}

void list_keys(Keys& keys, ShardIdentity& shard) {
  keys.required("number", shard.number);
  keys.required("count", shard.count);
  keys.plain("work", shard.work);
  if (shard.number < 1 || shard.number > shard.count || shard.count > most_shards)
    throw DamagedReport(fmt::format("there can be no shard {} of {}", shard.number, shard.count));
}

// It comes before the other keys, whose meaning depends on it.
void list_format(Keys& keys) {
  int format = report_format;
  keys.required("format", format);
  if (format != report_format) throw NewerFormat();
}

void list_keys(Keys& keys, Report& report) {
  list_format(keys);
  keys.named("verdict", report.verdict, verdict_named);
  keys.required("scenarios", report.scenarios);
  keys.plain("skipped", report.skipped);
  keys.plain("shard", report.shard);
}

void list_keys(Keys& keys, ResultsLog::Header& header) {
  keys.derived("derail", std::string("results"));
  list_format(keys);
  keys.required("planned", header.planned);
  keys.plain("skipped", header.skipped);
  keys.plain("shard", header.shard);
}

void list_keys(Keys& keys, ResultsLog::Line& line) {
  keys.or_absent("begun", line.begun, !line.result);
  keys.or_absent("result", line.result, line.result.has_value());
}

template <typename Value>
std::string to_json_text(Value& value, int indent = -1) {
  OrderedJson json;
  Keys::transfer(Keys::Direction::write, json, value);
  return dump_json(json, indent) + '\n';
}

template <typename Value>
Value from_json_text(std::string_view text, const Path& file) {
  check_json_limits(text, SIZE_MAX);
  try {
    OrderedJson json = OrderedJson::parse(text);
    Value value;
    Keys::transfer(Keys::Direction::read, json, value);
    return value;
  } catch (const OrderedJson::exception& error) {
    throw DamagedReport(error.what());
  } catch (const NewerFormat&) {
    throw InputError(file.native() + " needs a newer derail");
  }
}

}  // namespace

bool is_whole_json(std::string_view text) { return OrderedJson::accept(text); }

std::string encode_report(Report report) { return to_json_text(report, 1); }
Report decode_report(std::string_view text, const Path& file) { return from_json_text<Report>(text, file); }

std::string encode_log_header(ResultsLog::Header header) { return to_json_text(header); }
std::string encode_log_line(ResultsLog::Line line) { return to_json_text(line); }

std::optional<ResultsLog> decode_log(std::string_view text, const Path& file) {
  std::optional<ResultsLog> log;
  for (const std::string_view line : split(text.substr(0, text.rfind('\n') + 1), '\n')) {
    if (!is_whole_json(line)) break;
    if (log) {
      log->lines.push_back(from_json_text<ResultsLog::Line>(line, file));
    } else {
      log = ResultsLog{from_json_text<ResultsLog::Header>(line, file)};
    }
  }
  return log;
}

}  // namespace derail
