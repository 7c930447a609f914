#include "derail/core/history_format.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "derail/core/descriptor.h"
#include "derail/core/folded_steps.h"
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

NLOHMANN_JSON_SERIALIZE_ENUM(FileOp, {{FileOp::create, "create"},
                                      {FileOp::write, "write"},
                                      {FileOp::truncate, "truncate"},
                                      {FileOp::sync, "sync"},
                                      {FileOp::rename, "rename"},
                                      {FileOp::link, "link"},
                                      {FileOp::remove, "remove"},
                                      {FileOp::mkdir, "mkdir"},
                                      {FileOp::read, "read"},
                                      {FileOp::close, "close"}})
NLOHMANN_JSON_SERIALIZE_ENUM(HandlerInstalled::By, {{HandlerInstalled::By::other, "other"},
                                                    {HandlerInstalled::By::workload, "workload"},
                                                    {HandlerInstalled::By::shell, "shell"},
                                                    {HandlerInstalled::By::python_itself, "python-itself"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Limitation::Cause, {{Limitation::Cause::other, "other"},
                                                 {Limitation::Cause::full_disk, "full-disk"},
                                                 {Limitation::Cause::protected_file, "protected-file"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Compared::Scope, {{Compared::Scope::whole, "whole"},
                                               {Compared::Scope::state, "state"},
                                               {Compared::Scope::record, "record"}})

STORED(Frame, function, signature, file, line, module, offset, inlined, language, omitted_after)
STORED(ThreadStack, id, name, frames)
STORED(ProcessStacks, pid, program, rank, threads, note, activity, has_own_rank, is_asleep)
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
STORED(FaultFired, fault, kind, who, effect, signal, step, detail, pid, inescapable, is_ignored, rank, file,
       process, grace, has_a_handler, is_lasting)
STORED(FaultMisfired, fault, reason)
STORED(FaultHealed, fault, who)
STORED(Crashed, who, signal, address, detail, last_step, process)
STORED(StopRequested, who)
STORED(Exception, message, frames, is_last_output)
STORED(TaskExited, who, status, ending_since, last_lines, exception)
STORED(StalledTask, who, last_step, processes, waits_at, is_outsider)
STORED(Stalled, whole_run_timed_out, before_first_progress, limit, tasks, missing, finished, after_signal)
STORED(Restarted, ended, without_resuming)
STORED(Leaked, who, what, had_no_chance)
STORED(TaskAdded, tasks)
STORED(FaultAdded, fault, description)
STORED(CrashHandedOver, pid)
STORED(RunAgain, who)
STORED(OutputMatched, who, pattern, line)
STORED(FilesSeen, moment, present)
STORED(Limitation, text, spoils_verdict, is_blind_spot, cause, path)
STORED(JobEnded, outcome, watched_shared_memory)
STORED(Compared, path, likeness, detail, scope, records, texts, values, are_tensors_equal,
       may_be_of_another_step, lacks_training_state)
STORED(CallReached, fault, caller, rank, call, frames)
STORED(FaultFelt, fault, who, call, error)
STORED(LeftUnwritten, outputs, checkpoints, among_outputs, among_checkpoints, saved_elsewhere)
STORED(CheckpointRead, who, file)
STORED(OutsideUsed, claims, files, servers)
STORED(Littered, files, uploads)
STORED(MountsCrossed, call)
STORED(StartedWarm, who)
STORED(NodeLost, node, was_injected)
STORED(FilesIgnored, files, missing)
STORED(FileCalled, op, path, destination, caller, thread, is_in_background, is_at_open, is_torn, bytes,
       modified, request, node, source)
STORED(LinePrinted, who, text, is_redrawn)
STORED(MadeOutside, paths)
STORED(StateSource, action, file, line, function)
STORED(StatePart, id, name, kind, is_equal, must_be_equal, may_matter, may_hold_weights, priority,
       cannot_be_put_back, why, detail, fix, source)
STORED(StateCompared, who, rank, is_resume, step, has_full_record, can_put_back, parts, samples, unreadable,
       noise, failure)
STORED(RankFilesCompared, pattern, likeness, detail)
STORED(RankStarted, who, rank, pid)
STORED(RankStepped, who, rank, step, epoch, values)
STORED(RankExited, who, rank, status, exception)
STORED(HandlerInstalled, signal, pid, rank, by)
STORED(LoaderSeen, who, rank)
STORED(SignalReceived, who, signal, rank, is_caught)
STORED(RequeueRequested, who, is_another_job)
STORED(StaleCall, attempt, call)
STORED(TrainingLine, place, nth, may_raise, holds_a_lock)
STORED(LinesRun, who, rank, lines)
STORED(StorageDiffered, who, call, property)
STORED(RequestAnswered, caller, request, path, has_succeeded, source)

namespace {

constexpr int format_version = 1;
constexpr size_t most_line_bytes = size_t{64} << 20;
constexpr Duration longest_run = std::chrono::years(10);  // So that the checks can add and subtract times.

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
                                                              "node-lost",
                                                              "file-called",
                                                              "line-printed",
                                                              "made-outside",
                                                              "state-compared",
                                                              "rank-started",
                                                              "rank-stepped",
                                                              "rank-exited",
                                                              "handler-installed",
                                                              "loader-seen",
                                                              "signal-received",
                                                              "requeue-requested",
                                                              "stale-call",
                                                              "lines-run",
                                                              "storage-differed",
                                                              "request-answered"});
static_assert(event_names.size() == std::variant_size_v<EventData> - 1);  // StepsFolded is not stored.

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
auto decoding(std::string_view line, size_t most_items, Decode decode) {
  try {
    return decode(parse_json(line, most_items));
  } catch (const Json::exception& error) {
    throw Error(error.what());
  }
}

void bound(int64_t& step) { step = bounded_step(step); }
void bound(std::optional<int64_t>& step) {
  if (step) bound(*step);
}

Event event_in(const Json& json) {
  Event event{json.at("time").get<Duration>(), decode_data(json.at("event").get<std::string>(), json)};
  const auto bound_steps = [](auto& data) {
    if constexpr (requires { data.step; }) bound(data.step);
    if constexpr (requires { data.epoch; }) bound(data.epoch);
    if constexpr (requires { data.after_step; }) bound(data.after_step);
  };
  std::visit(bound_steps, event.data);
  return event;
}

void check_header(std::string_view line) {
  const int version =
      decoding(line, most_json_items, [](const Json& json) { return json.at("format").get<int>(); });
  if (version != format_version) throw Error(fmt::format("format {} needs a newer derail", version));
}

Event decode_stored_event(std::string_view line) {
  Event event = decoding(line, most_json_items, event_in);
  const auto* exit = std::get_if<TaskExited>(&event.data);
  const auto* fault = std::get_if<FaultFired>(&event.data);
  if (fault != nullptr && (fault->grace < Duration() || fault->grace > 20 * longest_run))
    throw Error("a grace period is out of range");
  for (const Duration time : {event.time, exit != nullptr ? exit->ending_since : Duration()}) {
    if (time < -longest_run || time > longest_run)
      throw Error("a time is more than ten years from the start");
  }
  return event;
}

// Returns what follows the last newline.
std::string for_each_line(int file, const Path& path, const std::function<void(std::string_view)>& on_line) {
  std::string line;
  std::array<char, 16384> buffer;
  while (const ssize_t count =
             checked(TEMP_FAILURE_RETRY(read(file, buffer.data(), buffer.size())), "read", path.native())) {
    for (std::string_view rest(buffer.data(), count);;) {
      const size_t end = rest.find('\n');
      if (line.append(rest.substr(0, end)).size() > most_line_bytes)
        throw Error("the line is longer than 64 MiB");
      if (end == std::string_view::npos) break;
      on_line(line);
      line.clear();
      rest.remove_prefix(end + 1);
    }
  }
  return line;
}

}  // namespace

int64_t bounded_step(long double step) {
  constexpr long double most = 0x1p61L;
  return static_cast<int64_t>(std::clamp(step, -most, most));
}

std::string history_header() {
  return dump_json(Json{{"derail", "history"}, {"format", format_version}}) + '\n';
}

std::string encode(const Event& event) {
  if (const auto* fold = std::get_if<StepsFolded>(&event.data)) {
    std::string lines;
    for (const Event& step : unfold(*fold)) lines += encode(step);
    return lines;
  }
  Json json;
  std::visit(
      [&]<typename Data>(const Data& data) {
        if constexpr (!std::is_same_v<Data, StepsFolded>) json = data;
      },
      event.data);
  json["event"] = event_names[event.data.index()];
  json["time"] = event.time;
  return dump_json(json) + '\n';
}

Event decode_event(std::string_view line) { return decoding(line, SIZE_MAX, event_in); }

History read_history(const Path& path) {
  std::string damage;
  History history = salvage_history(path, damage);
  if (!damage.empty()) throw InputError(damage);
  return history;
}

History salvage_history(const Path& path, std::string& damage, size_t events_before_folding) {
  StepFolder folder(events_before_folding);
  const ScopedFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  History history;
  if (!file) {
    damage = SystemError("open", path.native(), errno).what();
    return history;
  }
  size_t number = 1;
  try {
    const std::string unfinished = for_each_line(file.get(), path, [&](std::string_view line) {
      if (number == 1) check_header(line);
      if (number > 1) folder.add(history, decode_stored_event(line));
      ++number;
    });
    if (number == 1 && !history_header().starts_with(unfinished)) check_header(unfinished);
  } catch (const Error& error) {
    damage = fmt::format("{}:{}: {}", path.native(), number, error.what());
  }
  return history;
}

}  // namespace derail
