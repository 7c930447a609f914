#include "derail/scenarios/learn/observation.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <utility>

#include "derail/checkpoint/compare/compare.h"
#include "derail/checkpoint/compare/values.h"
#include "derail/checkpoint/formats/bytes.h"
#include "derail/core/error.h"
#include "derail/core/frames.h"
#include "derail/core/glob.h"
#include "derail/core/history_format.h"
#include "derail/supervisor/local/progress_line.h"

namespace derail {
namespace fs = std::filesystem;
namespace {

constexpr uintmax_t smallest_shared_file = uintmax_t{8} << 20;

// `replace` adds to the list what is to stand for the event. The journal's places in the history move along.
void rewrite(History& history, Journal* journal,
             const std::function<void(Event, std::deque<Event>&)>& replace) {
  std::vector<Event>& events = history.events;
  std::vector<size_t> places;
  std::deque<Event> waiting;  // For room, since it is done in place.
  size_t written = 0;
  for (size_t index = 0; index < events.size(); ++index) {
    places.push_back(written + waiting.size());
    replace(std::move(events[index]), waiting);
    for (; !waiting.empty() && written <= index; waiting.pop_front())
      events[written++] = std::move(waiting.front());
  }
  events.resize(written);
  std::ranges::move(waiting, std::back_inserter(events));
  places.push_back(events.size());
  if (journal == nullptr) return;
  for (FileOperation& operation : journal->operations)
    operation.events = places[std::min(operation.events, places.size() - 1)];
}

std::vector<Path> places_of(const std::vector<std::string>& paths, const Workspace& workspace) {
  const Journal names{workspace.folder(), workspace.temporary_folder()};
  std::vector<Path> places;
  for (const std::string& path : paths) places.emplace_back(names.name_of(workspace.resolve(path)));
  return places;
}

template <typename Call>
bool touches(const Call& call, const std::vector<Path>& places) {
  return std::ranges::any_of(places, [&](const Path& place) {
    return (call.op == FileOp::sync && call.path == ".") || is_within_match(call.path, place) ||
           leads_to_match(call.path, place) ||
           (!call.destination.empty() && is_within_match(call.destination, place));
  });
}

}  // namespace

Path new_file_in_store(const Workspace& workspace, const char* stem) {
  fs::create_directories(workspace.store());
  Path file;
  for (int number = 0; file.empty() || is_present(file); ++number)
    file = workspace.store() / fmt::format("{}-{}", stem, number);
  return file;
}

StoredObservation::StoredObservation(const Observation& seen, const Workspace& workspace)
    : history_file_(new_file_in_store(workspace, "history")),
      events_(seen.history.events.size()),
      journal_file_(seen.journal_file),
      snapshot_(seen.snapshot) {
  std::ofstream out(history_file_, std::ios::binary);
  for (const Event& event : seen.history.events) out << message_frame(event);
  if (!out.flush()) throw_errno("write", history_file_.native());
}

Observation StoredObservation::load() const {
  Observation seen{{}, journal_file_, snapshot_};
  FrameReader reader(open_file(history_file_, O_RDONLY));
  seen.history.events.reserve(events_);
  while (std::optional<Event> event = reader.next_message<Event>())
    seen.history.events.push_back(std::move(*event));
  if (seen.history.events.size() != events_) throw Error(history_file_.native() + " is incomplete");
  return seen;
}

void read_steps(History& history, Journal* journal, const std::optional<std::string>& progress) {
  const std::optional<Pattern> pattern = progress ? std::optional(Pattern(*progress)) : std::nullopt;
  std::map<Attempt, std::optional<int64_t>> epochs;
  rewrite(history, journal, [&](Event event, std::deque<Event>& events) {
    const auto* line = std::get_if<LinePrinted>(&event.data);
    if (line == nullptr) return events.push_back(std::move(event));
    if (!pattern) return;
    for (ProgressMatch& match : read_progress(*pattern, line->text, line->is_redrawn)) {
      std::optional<int64_t>& epoch = epochs[line->who];
      if (match.epoch && std::exchange(epoch, match.epoch) != match.epoch)
        events.push_back({event.time, EpochReported{line->who, *match.epoch}});
      if (match.step && !match.is_empty_bar)
        events.push_back(
            {event.time, StepReported{line->who, bounded_step(*match.step), epoch, std::move(match.values)}});
    }
  });
}

void keep_calls_on_checkpoints(History& history, Journal* journal, const Job& job,
                               const Workspace& workspace) {
  const std::vector<Path> checkpoints = places_of(job.checkpoints, workspace);
  std::vector<Path> outputs = places_of(job.outputs, workspace);
  for (Path& place : places_of(job.state_outputs, workspace)) outputs.push_back(std::move(place));
  rewrite(history, journal, [&](Event event, std::deque<Event>& events) {
    const auto* call = std::get_if<FileCalled>(&event.data);
    if (call == nullptr || touches(*call, checkpoints)) events.push_back(std::move(event));
  });
  if (journal == nullptr) return;
  for (FileOperation& operation : journal->operations) {
    operation.is_on_checkpoints = touches(operation.call, checkpoints);
    operation.is_on_outputs = operation.call.path != "." && touches(operation.call, outputs);
  }
  std::erase_if(journal->operations, [](const FileOperation& one) {
    return one.call.op == FileOp::read && !one.is_on_checkpoints && one.modes.empty() && one.times.empty();
  });
}

Path take_snapshot(const History& history, Workspace& workspace) {
  std::vector<std::string> files;
  std::error_code ignored;
  for (const FileVersion& version : trace_files(history, StepIndex(history), {}).versions) {
    if (!version.path.empty() && !version.path.starts_with("$TMPDIR") &&
        !fs::is_symlink(workspace.resolve(version.path), ignored))
      files.push_back(version.path);
  }
  return workspace.keep(files);
}

void share_large_files(const Path& first, const Path& later) {
  const auto in_first = [&](const Path& file) { return first / file.lexically_relative(later); };
  const auto is_large = [](const Path& file) { return fs::file_size(file) >= smallest_shared_file; };
  const std::vector<Path> files = files_below(later);
  if (std::ranges::none_of(files, is_large) ||
      !std::ranges::equal(files_below(first), files, {}, {}, in_first))
    return;
  // An index may point into the bytes of its shards.
  const auto has_an_index = [&] {
    return std::ranges::any_of(files, [](const Path& file) { return !parts_of(file).empty(); });
  };
  for (const Path& file : files) {
    if (is_large(file) &&
        formats::first_difference(formats::Bytes::of_file(in_first(file)), formats::Bytes::of_file(file)) &&
        (has_an_index() || compare_paths(in_first(file), file, 0).result != Likeness::identical))
      return;
  }
  for (const Path& file : files) {
    if (!is_large(file)) continue;
    fs::remove(file);
    fs::create_hard_link(in_first(file), file);
  }
  for (const Path& entry : fs::recursive_directory_iterator(later)) {
    if (is_present(in_first(entry))) fs::last_write_time(entry, fs::last_write_time(in_first(entry)));
  }
}

}  // namespace derail
