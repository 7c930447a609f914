#include "derail/scenarios/analysis/file_trace.h"

#include <algorithm>
#include <map>
#include <utility>

namespace derail {
namespace {

using Action = TracedCall::Action;

constexpr size_t shortest_hash = 8;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

class Tracer {
 public:
  explicit Tracer(std::set<std::string> final_shapes) : final_shapes_(std::move(final_shapes)) {}

  FileTrace run(const History& history, const StepIndex& steps) {
    int attempt = 0;
    for (size_t index = 0; index < history.events.size(); ++index) {
      const EventData& data = history.events[index].data;
      if (std::holds_alternative<Restarted>(data)) {
        ++attempt;
        last_calls_.clear();
      }
      if (const auto* call = std::get_if<FileCalled>(&data))
        follow(trace_.calls.emplace_back(
            TracedCall{index, call, Action::write, {}, attempt, steps.count_before(index)}));
    }
    for (const auto& [node, places] : places_by_node_) {
      for (const auto& [path, version] : places) trace_.versions[version].path = path;
    }
    return std::move(trace_);
  }

 private:
  using Places = std::map<std::string, int>;  // The version at each path.

  struct Progress {
    int steps = -1;  // At its last write.
    std::optional<size_t> published_at;
    std::optional<int> removals_at_sync;  // If it has been synced since its last write.
  };

  Places& places() { return places_by_node_[node_]; }

  void follow(TracedCall& traced) {
    const FileCalled& call = *traced.call;
    node_ = call.node;
    const FileCalled* before = std::exchange(last_calls_[call.caller], &call);
    if (!call.destination.empty()) return move(traced);
    if (!call.request.empty() && call.is_at_open) return arrive_whole(traced, call.path);
    // mkstemp makes a file, and the job then opens it by its name.
    const bool is_reopened = before != nullptr && before->op == FileOp::create && before->path == call.path &&
                             call.op == FileOp::truncate && call.is_at_open;
    if (is_reopened && find(call.path) >= 0) {
      traced.versions = {find(call.path)};
      return;
    }
    if (call.op == FileOp::create || call.op == FileOp::link ||
        (call.op == FileOp::truncate && call.is_at_open))
      return begin(traced, call.path);
    int version = find(call.path);
    // The nodes may have changed places.
    for (auto other = places_by_node_.begin();
         call.op == FileOp::read && version < 0 && other != places_by_node_.end(); ++other)
      version = other->second.contains(call.path) ? other->second.at(call.path) : -1;
    if (version >= 0) traced.versions = {version};
    if (call.op == FileOp::write || call.op == FileOp::truncate) return write(traced);
    traced.action = call.op == FileOp::read    ? Action::read
                    : call.op == FileOp::sync  ? Action::sync
                    : call.op == FileOp::mkdir ? Action::mkdir
                                               : Action::retire;
    if (traced.action == Action::retire) removals_ += static_cast<int>(places().erase(call.path));
    if (traced.action == Action::sync && version >= 0) progress_[version].removals_at_sync = removals_;
  }

  // A folder that was moved in from elsewhere stands for all that is in it.
  int find(std::string path) {
    for (;; path.resize(path.rfind('/'))) {
      if (const auto found = places().find(path); found != places().end()) return found->second;
      if (path.find('/') == std::string::npos) return -1;
    }
  }

  void begin(TracedCall& traced, const std::string& path) {
    const FileCalled& call = *traced.call;
    traced.action = Action::begin;
    traced.versions = {places()[path] = static_cast<int>(trace_.versions.size())};
    trace_.versions.push_back(
        {path, path, "", call.caller, traced.attempt, traced.event, traced.event, call.modified, call.bytes});
    trace_.versions.back().is_in_background = call.is_in_background;
    progress_.emplace_back();
    last_begun_[PathShape(path).shape] = traced.event;
  }

  void arrive_whole(TracedCall& traced, const std::string& path) {
    begin(traced, path);
    trace_.versions.back().is_moved_in = true;
    progress_.back().published_at = traced.event;
  }

  void write(TracedCall& traced) {
    if (traced.versions.empty()) {
      begin(traced, traced.call->path);
      trace_.versions.back().was_there = true;
    }
    FileVersion& version = trace_.versions[traced.versions[0]];
    const bool is_new_step = std::exchange(progress_[traced.versions[0]].steps, traced.steps) != traced.steps;
    const bool goes_on = traced.call->is_in_background && version.writes > 0;
    // A database commits by syncing its file and removing its journal.
    const bool has_committed =
        std::exchange(progress_[traced.versions[0]].removals_at_sync, std::nullopt).value_or(removals_) <
        removals_;
    version.bursts += traced.call->is_at_open || has_committed || (is_new_step && !goes_on) ? 1 : 0;
    version.last_event = traced.event;
    version.bytes += traced.call->bytes;
    ++version.writes;
  }

  // Takes the files at and below the path out, each with the rest of its path.
  std::vector<std::pair<std::string, int>> take(const std::string& path) {
    std::vector<std::pair<std::string, int>> taken;
    for (auto place = places().lower_bound(path);
         place != places().end() && place->first.starts_with(path);) {
      const std::string rest = place->first.substr(path.size());
      if (!rest.empty() && rest[0] != '/') {
        ++place;
        continue;
      }
      taken.emplace_back(rest, place->second);
      place = places().erase(place);
    }
    return taken;
  }

  // A file that has been published is on its way out once another has been begun as it was. A folder is only
  // if all in it are: within one that is being filled, each rank may publish a file of the same shape.
  bool is_retiring(const std::vector<std::pair<std::string, int>>& moved) {
    const auto shape_of = [&](const auto& one) { return PathShape(trace_.versions[one.second].name).shape; };
    const bool are_superseded = std::ranges::all_of(moved, [&](const auto& one) {
      const std::optional<size_t> published = progress_[one.second].published_at;
      return published && last_begun_[PathShape(trace_.versions[one.second].first_name).shape] > *published;
    });
    if (are_superseded)
      std::transform(moved.begin(), moved.end(), std::inserter(final_shapes_, final_shapes_.end()), shape_of);
    return std::ranges::any_of(moved, [&](const auto& one) { return final_shapes_.contains(shape_of(one)); });
  }

  void move(TracedCall& traced) {
    const FileCalled& call = *traced.call;
    const auto moved = take(call.path);
    take(call.destination);
    const bool retires = is_retiring(moved);
    for (const auto& [rest, version] : moved) {
      if (call.op == FileOp::link) places()[call.path + rest] = version;
    }
    if (moved.empty() || (call.op == FileOp::link && retires)) {
      arrive_whole(traced, call.destination);
      if (!moved.empty()) trace_.versions.back().bytes = trace_.versions[moved[0].second].bytes;
      return;
    }
    traced.action = retires ? Action::retire : Action::publish;
    for (const auto& [rest, version] : moved) {
      traced.versions.push_back(places()[call.destination + rest] = version);
      if (retires) continue;
      trace_.versions[version].name = call.destination + rest;
      trace_.versions[version].last_event = progress_[version].published_at.emplace(traced.event);
    }
  }

  std::set<std::string> final_shapes_;
  FileTrace trace_;
  int removals_ = 0;
  std::vector<Progress> progress_;  // By version.
  std::map<int, Places> places_by_node_;
  int node_ = 0;                                         // Of the call that is being followed.
  std::map<std::string, size_t> last_begun_;             // By shape.
  std::map<std::string, const FileCalled*> last_calls_;  // By caller.
};

}  // namespace

PathShape::PathShape(const std::string& path) {
  for (size_t at = 0; at < path.size();) {
    const bool begins_word = at == 0 || std::isalnum(static_cast<unsigned char>(path[at - 1])) == 0;
    const size_t hash_end = std::min(path.find_first_not_of("0123456789abcdef", at), path.size());
    const bool is_hash = begins_word && hash_end - at >= shortest_hash;
    if (!is_hash && !is_digit(path[at])) {
      shape += path[at++];
      continue;
    }
    const size_t end = is_hash ? hash_end : std::min(path.find_first_not_of("0123456789", at), path.size());
    numbers.push_back(path.substr(at, end - at));
    shape += '#';
    at = end;
  }
}

FileTrace trace_files(const History& history, const StepIndex& steps, std::set<std::string> final_shapes) {
  return Tracer(std::move(final_shapes)).run(history, steps);
}

std::set<std::string> find_final_shapes(const History& history, const StepIndex& steps) {
  const FileTrace trace = trace_files(history, steps, {});
  std::set<std::string> shapes;
  for (const FileVersion& version : trace.versions) {
    if (!version.path.empty() && version.attempt == trace.versions.back().attempt)
      shapes.insert(PathShape(version.path).shape);
  }
  return shapes;
}

}  // namespace derail
