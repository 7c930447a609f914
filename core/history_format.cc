#include "derail/core/history_format.h"

#include <fmt/core.h>

#include <array>
#include <fstream>

#include "derail/core/json.h"

namespace derail {

// A field that is missing takes its default, so fields can be added within a format version.
#define STORED NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT

NLOHMANN_JSON_SERIALIZE_ENUM(Language, {{Language::native, "native"}, {Language::python, "python"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Activity, {{Activity::waiting, "waiting"},
                                        {Activity::spinning, "spinning"},
                                        {Activity::stopped, "stopped"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome, {{Outcome::interrupted, "interrupted"},
                                       {Outcome::completed, "completed"},
                                       {Outcome::failed, "failed"},
                                       {Outcome::hung, "hung"},
                                       {Outcome::timed_out, "timed-out"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Effect, {{Effect::fatal, "fatal"},
                                      {Effect::notice, "notice"},
                                      {Effect::stall, "stall"},
                                      {Effect::damage, "damage"},
                                      {Effect::refusal, "refusal"},
                                      {Effect::delay, "delay"},
                                      {Effect::numbers, "numbers"},
                                      {Effect::severance, "severance"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Likeness, {{Likeness::unknown, "unknown"},
                                        {Likeness::identical, "identical"},
                                        {Likeness::close, "close"},
                                        {Likeness::different, "different"}})
NLOHMANN_JSON_SERIALIZE_ENUM(FilesSeen::Moment, {{FilesSeen::Moment::end, "end"},
                                                 {FilesSeen::Moment::fault, "fault"},
                                                 {FilesSeen::Moment::restart, "restart"}})

STORED(Frame, function, signature, file, line, module, offset, inlined, language, omitted_after)
STORED(ThreadStack, id, name, frames)
STORED(ProcessStacks, pid, program, rank, threads, note, activity, has_own_rank)
STORED(Attempt, task, number)
STORED(TaskInfo, name, role, index, rank, service, chief, is_later)
STORED(ExitStatus, code, signal)
STORED(JobStarted, tasks)
STORED(TaskStarted, who, pid, node)
STORED(StepReported, who, step, epoch, values)
STORED(EpochReported, who, epoch)
STORED(Saved, who, step)
STORED(Resumed, who, step)
STORED(CheckpointsWritten, who, after_step, files)
STORED(FaultFired, fault, kind, who, effect, signal, step, detail, pid, inescapable, is_ignored, rank)
STORED(FaultMisfired, fault, reason)
STORED(FaultHealed, fault, who)
STORED(Crashed, who, signal, address, detail, last_step, process)
STORED(StopRequested, who)
STORED(Exception, message, frames, is_last_output)
STORED(TaskExited, who, status, ending_since, last_lines, exception)
STORED(StalledTask, who, last_step, processes, waits_at, is_outsider)
STORED(Stalled, whole_run_timed_out, before_first_progress, limit, tasks, missing, finished)
STORED(Restarted, ended, without_resuming)
STORED(Leaked, who, what, had_no_chance)
STORED(TaskAdded, tasks)
STORED(FaultAdded, fault, description)
STORED(CrashHandedOver, pid)
STORED(RunAgain, who)
STORED(OutputMatched, who, pattern, line)
STORED(FilesSeen, moment, present)
STORED(Limitation, text, spoils_verdict, is_blind_spot)
STORED(JobEnded, outcome, watched_shared_memory)
STORED(Compared, path, likeness, detail)
STORED(CallReached, fault, caller, rank, call, frames)
STORED(FaultFelt, fault, who, call, error)
STORED(LeftUnwritten, outputs, checkpoints)
STORED(CheckpointRead, who, file)
STORED(OutsideUsed, claims, files, servers)
STORED(Littered, files)
STORED(MountsCrossed, call)
STORED(StartedWarm, who)
STORED(NodeLost, node, was_injected)
STORED(FilesIgnored, files)
STORED(RankFilesCompared, pattern, likeness, detail)

namespace {

constexpr int format_version = 1;

// In the order of EventData.
constexpr auto event_names = std::to_array<std::string_view>({"job-started",
                                                              "task-started",
                                                              "step",
                                                              "epoch",
                                                              "saved",
                                                              "resumed",
                                                              "checkpoints-written",
                                                              "fault-fired",
                                                              "fault-misfired",
                                                              "fault-healed",
                                                              "crashed",
                                                              "stop-requested",
                                                              "task-exited",
                                                              "stalled",
                                                              "restarted",
                                                              "leaked",
                                                              "output-matched",
                                                              "files-seen",
                                                              "limitation",
                                                              "job-ended",
                                                              "compared",
                                                              "task-added",
                                                              "fault-added",
                                                              "crash-handed-over",
                                                              "run-again",
                                                              "call-reached",
                                                              "fault-felt",
                                                              "left-unwritten",
                                                              "checkpoint-read",
                                                              "outside-used",
                                                              "littered",
                                                              "rank-files-compared",
                                                              "mounts-crossed",
                                                              "started-warm",
                                                              "files-ignored",
                                                              "node-lost"});
static_assert(event_names.size() == std::variant_size_v<EventData>);

template <size_t Index = 0>
EventData decode_data(const std::string& name, const Json& json) {
  if constexpr (Index == event_names.size()) {
    throw Error(fmt::format("unknown event '{}'", name));
  } else {
    if (name == event_names[Index]) return json.get<std::variant_alternative_t<Index, EventData>>();
    return decode_data<Index + 1>(name, json);
  }
}

template <typename Decode>
auto decoding(std::string_view line, Decode decode) {
  try {
    return decode(parse_json(line));
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
}

}  // namespace

std::string history_header() {
  return dump_json(Json{{"derail", "history"}, {"format", format_version}}) + '\n';
}

std::string encode(const Event& event) {
  Json json = std::visit([](const auto& data) { return Json(data); }, event.data);
  json["event"] = event_names[event.data.index()];
  json["time"] = event.time;
  return dump_json(json) + '\n';
}

std::string encode(const ProcessStacks& stacks) { return dump_json(Json(stacks)) + '\n'; }

Event decode_event(std::string_view line) {
  return decoding(line, [](const Json& json) {
    return Event{json.at("time").get<Duration>(), decode_data(json.at("event").get<std::string>(), json)};
  });
}

ProcessStacks decode_stacks(std::string_view line) {
  return decoding(line, [](const Json& json) { return json.get<ProcessStacks>(); });
}

History read_history(const Path& path) {
  std::string damage;
  History history = salvage_history(path, damage);
  if (!damage.empty()) throw InputError(damage);
  return history;
}

History salvage_history(const Path& path, std::string& damage) {
  std::ifstream file(path);
  History history;
  if (!file) {
    damage = SystemError("open", path.native(), errno).what();
    return history;
  }
  size_t number = 1;
  try {
    std::string line;
    std::getline(file, line);
    const int version = decoding(line, [](const Json& json) { return json.at("format").get<int>(); });
    if (version != format_version) throw Error(fmt::format("format {} needs a newer derail", version));
    for (++number; std::getline(file, line) && !file.eof(); ++number)
      history.events.push_back(decode_event(line));
  } catch (const Error& error) {
    damage = fmt::format("{}:{}: {}", path.native(), number, error.what());
  }
  return history;
}

}  // namespace derail
