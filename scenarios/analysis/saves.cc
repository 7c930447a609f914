#include "derail/scenarios/analysis/saves.h"

#include <algorithm>

#include "derail/inject/kinds.h"

namespace derail {
namespace {

using Action = TracedCall::Action;

constexpr int no_save = -1;
// One step may be the redrawing of a bar.
constexpr int steps_between_saves = 2;

std::string kind_of(Action action, const std::string& key) {
  return std::to_string(static_cast<int>(action)) + key;
}

class SaveFinder {
 public:
  SaveFinder(const FileTrace& trace, const StepIndex& steps, const SaveLayout& layout)
      : trace_(trace), steps_(steps), layout_(layout), save_of_(trace.versions.size(), no_save) {
    for (const FileVersion& version : trace.versions) {
      const std::string& key = keys_.emplace_back(layout.key_of(version.name));
      if (version.path.empty() || !layout.members.contains(key)) continue;
      keys_left_.insert(key);
      largest_left_[version.caller] = std::max(largest_left_[version.caller], version.bytes);
    }
  }

  ObservedSaves run(const History& history) {
    for (const auto fault : history.all<FaultFired>())
      has_lost_power_ = has_lost_power_ || type_of(fault->kind) == FaultType::power_loss;
    size_t next = 0;
    for (size_t event = 0; event <= history.events.size(); ++event) {
      if (next < trace_.calls.size() && trace_.calls[next].event == event) add(trace_.calls[next++]);
      const bool is_end = event == history.events.size();
      if (is_end || std::holds_alternative<Restarted>(history.events[event].data))
        end_attempt(event, !is_end || history.outcome() != Outcome::completed);
    }
    return std::move(found_);
  }

 private:
  struct Caller {
    int number = -1;                       // Of its save, within the attempt.
    std::map<std::string, int> begun;      // The last version of each key.
    std::map<std::string, int> shapes;     // Each with the count of steps when it was begun.
    std::vector<const TracedCall*> ahead;  // Calls that belong to its next save.
    int steps = 0;                         // At its last call in a save.
    bool has_retired = false;              // Among those calls.
  };

  // The file that a thread has written last.
  struct OpenFile {
    int save;
    std::string key;
    const TracedCall* write;
  };

  int member_in(const TracedCall& traced) const {
    const auto found = std::ranges::find_if(traced.versions, [&](int version) {
      return layout_.members.contains(keys_[version]) && !layout_.unordered.contains(keys_[version]);
    });
    return found != traced.versions.end() ? *found : -1;
  }

  int save_at(int number) const { return number < 0 ? no_save : first_of_attempt_ + number; }

  void add(const TracedCall& traced) {
    attempt_ = traced.attempt;
    const int version = member_in(traced);
    const bool lags = version >= 0 && layout_.lagging.contains(keys_[version]);
    Caller& caller = callers_[lags ? traced.call->caller + " " + keys_[version] : traced.call->caller];
    if (traced.action == Action::read) return note_read(traced, version);
    // A job repairs such a file as it resumes, before it trains.
    if (layout_.is_in_place && attempt_ > 0 && !steps_.empty() && !layout_.is_log_behind &&
        !steps_.at(traced.event))
      return;
    if (traced.action == Action::begin && caller.number < 0 && is_a_repair(traced, version)) return;
    if (traced.action == Action::retire) return retire(traced, caller, version);
    if (traced.action == Action::mkdir) {
      if (layout_.folders.contains(PathShape(traced.call->path).shape)) caller.ahead.push_back(&traced);
    } else if (version < 0) {
      add_neighbour(traced, caller);
    } else if (traced.action == Action::begin || is_next_update(traced, caller, version)) {
      begin(traced, caller, version);
    } else if (save_of_[version] >= first_of_attempt_) {
      attach(traced, save_of_[version], keys_[version]);
    }
  }

  // A resume has found its pointer torn, and writes it again before it loads the save. That begins no new
  // one.
  bool is_a_repair(const TracedCall& traced, int version) const {
    const auto is_read = [&](const std::string& key) { return keys_read_.contains(key); };
    return version >= 0 && attempt_ > 0 && !steps_.at(traced.event) && is_read(keys_[version]) &&
           !layout_.largest_files.empty() && std::ranges::none_of(layout_.largest_files, is_read);
  }

  // The fsync of a folder, or a call on a file that a resume reads and that changes more often than the rest.
  void add_neighbour(const TracedCall& traced, Caller& caller) {
    const bool is_folder_sync = traced.action == Action::sync && traced.versions.empty();
    const bool is_restored = !traced.versions.empty() && layout_.restored.contains(keys_[traced.versions[0]]);
    const bool is_in_next_folder = !caller.ahead.empty() && caller.ahead.front()->action == Action::mkdir &&
                                   is_within(traced.call->path, caller.ahead.front()->call->path);
    if ((is_folder_sync && !caller.ahead.empty()) || (is_restored && is_in_next_folder))
      return caller.ahead.push_back(&traced);
    const bool is_prompt = traced.steps == caller.steps || traced.call->is_in_background;
    // The job's own folder may as well be synced for the sake of a log.
    if (traced.call->path == "." && !is_prompt) return;
    if (caller.number >= 0 && (is_folder_sync || (is_restored && is_prompt)))
      attach(traced, save_at(caller.number), is_folder_sync ? "" : keys_[traced.versions[0]]);
  }

  bool is_next_update(const TracedCall& traced, const Caller& caller, int version) const {
    if (!layout_.is_in_place || traced.call->op != FileOp::write) return false;
    return save_of_[version] != save_at(caller.number) || caller.number < 0 ||
           (traced.call->is_at_open && written_.contains(version)) ||
           (traced.steps != caller.steps && !traced.call->is_in_background);
  }

  // It has never got its final name.
  bool is_a_draft(int version) const {
    return layout_.drafts.contains(PathShape(trace_.versions[version].name).shape);
  }

  // Removing the temporary file ends such a move, and counts as its rename.
  bool ends_a_move(const TracedCall& traced, int draft) {
    const auto copy = copies_.find(draft);
    if (copy == copies_.end() || trace_.versions[copy->second].bytes < trace_.versions[draft].bytes)
      return false;
    TracedCall rename = traced;
    rename.action = Action::publish;
    attach(rename, save_of_[draft], keys_[draft]);
    if (std::string& file = found_.all[save_of_[draft]].file; file == trace_.versions[draft].name)
      file = trace_.versions[copy->second].name;
    return true;
  }

  void begin(const TracedCall& traced, Caller& caller, int version) {
    const std::string shape = PathShape(trace_.versions[version].name).shape;
    const auto earlier = caller.shapes.find(shape);
    // Saves may take turns on two files, which then look like the parts of one.
    const bool is_later = earlier != caller.shapes.end() && !traced.call->is_in_background &&
                          traced.steps - earlier->second >= steps_between_saves;
    const auto same = caller.begun.find(keys_[version]);
    // A move that cannot rename its temporary file copies it instead.
    const bool is_a_copy = same != caller.begun.end() && is_a_draft(same->second) && !is_a_draft(version) &&
                           (traced.steps == caller.steps || traced.call->is_in_background);
    if (is_a_copy) copies_[same->second] = version;
    if (caller.number < 0 || caller.has_retired || is_later || (same != caller.begun.end() && !is_a_copy))
      open_save(caller, traced);
    const int save = save_of_[version] = save_at(caller.number);
    attach_ahead(caller, save);
    caller.begun[keys_[version]] = version;
    caller.shapes[shape] = traced.steps;
    ObservedSave& observed = found_.all[save];
    if (const uint64_t bytes = trace_.versions[version].bytes;
        observed.file.empty() || bytes > largest_[save]) {
      observed.file = trace_.versions[version].name;
      largest_[save] = bytes;
    }
    attach(traced, save, keys_[version]);
  }

  void open_save(Caller& caller, const TracedCall& traced) {
    caller.begun.clear();
    caller.shapes.clear();
    if (save_at(++caller.number) == std::ssize(found_.all))
      found_.all.push_back({.attempt = attempt_, .step = steps_.at(traced.event)});
  }

  void attach_ahead(Caller& caller, int save) {
    for (const TracedCall* call : std::exchange(caller.ahead, {}))
      found_.all[save].events.push_back(call->event);
    caller.has_retired = false;
  }

  // Every rank may have to write a save, although only the first one's is kept.
  bool is_a_spare_copy(int version) const {
    const FileVersion& file = trace_.versions[version];
    return !keys_left_.contains(keys_[version]) && std::ranges::any_of(largest_left_, [&](const auto& left) {
      return left.first != file.caller && 2 * left.second > file.bytes;
    });
  }

  // Removing the newest checkpoint is the start of the next save, and removing an older one the end of the
  // last.
  void retire(const TracedCall& traced, Caller& caller, int version) {
    if ((version < 0 && !traced.versions.empty()) || ends_a_move(traced, version)) return;
    const int own = save_at(caller.number);
    const bool is_of_own_save = version >= 0 && own != no_save && save_of_[version] == own;
    const bool is_newest =
        is_of_own_save && !layout_.is_in_place &&
        (layout_.restored.contains(keys_[version]) ||
         (layout_.restored.empty() && trace_.versions[version].name == found_.all[own].file &&
          !is_a_spare_copy(version)));
    const bool comes_later =
        !is_of_own_save && traced.steps != caller.steps && !traced.call->is_in_background;
    if (own == no_save || caller.has_retired || is_newest || (comes_later && version >= 0)) {
      caller.ahead.push_back(&traced);
      caller.has_retired = caller.has_retired || (own != no_save && version >= 0);
    } else if (is_of_own_save) {
      attach(traced, own, keys_[version]);  // Such as a marker that says that the save is under way.
    } else if (!comes_later) {
      found_.all[own].events.push_back(traced.event);
    }
  }

  void attach(const TracedCall& traced, int save, const std::string& key) {
    const FileCalled& call = *traced.call;
    ObservedSave& observed = found_.all[save];
    observed.events.push_back(traced.event);
    const std::string kind = kind_of(traced.action, traced.action == Action::sync ? "" : key);
    const int count = ++observed.calls[kind];
    if (traced.action == Action::write || traced.action == Action::begin ||
        traced.action == Action::publish || (layout_.whole.contains(kind) && count <= layout_.whole.at(kind)))
      observed.whole_at = traced.event;
    // Saves that take turns on their files have no part in common, but as many of each shape.
    if (const size_t part = key.find('|'); part != std::string::npos && traced.action != Action::sync)
      ++observed.calls[kind_of(traced.action, key.substr(0, part + 1))];
    observed.has_data = observed.has_data || call.op == FileOp::write || !call.destination.empty() ||
                        traced.action == Action::begin;
    // A bar may be drawn for a step only while that step is being saved.
    if (!call.is_in_background && call.op == FileOp::write &&
        traced.steps == steps_.count_before(observed.events.front()) + 1 && !layout_.is_in_place &&
        layout_.members.contains(key))
      observed.step = steps_.at(traced.event);
    observed.is_torn = observed.is_torn || call.is_torn;
    observed.is_asynchronous = observed.is_asynchronous || call.is_in_background;
    observed.is_shared =
        observed.is_shared || first_caller_.try_emplace(save, call.caller).first->second != call.caller;
    callers_[call.caller].steps = traced.steps;
    open_.erase(call.thread);
    if (traced.action == Action::write) written_.insert(traced.versions[0]);
    if (!call.request.empty()) return;
    if (traced.action == Action::write || (traced.action == Action::begin && call.destination.empty()))
      open_.emplace(call.thread, OpenFile{save, key, &traced});
  }

  void note_read(const TracedCall& traced, int version) {
    if (version >= 0) keys_read_.insert(keys_[version]);
    if (version < 0 || save_of_[version] == no_save) return;
    // A power loss may have put an older file back under the same name.
    const std::string& name = trace_.versions[version].name;
    for (int older = version - 1;
         has_lost_power_ && older >= 0 && traced.call->modified < trace_.versions[version].first_modified;
         --older) {
      if (trace_.versions[older].name == name && save_of_[older] != no_save) version = older;
    }
    found_.read[traced.event] = save_of_[version];
  }

  void end_attempt(size_t event, bool was_cut_short) {
    for (const auto& [thread, file] : open_) {
      const bool went_on = !file.write->call->is_in_background &&
                           steps_.count_before(event) - file.write->steps >= steps_between_saves;
      if (was_cut_short && !went_on) found_.all[file.save].open_files.insert(file.key);
    }
    for (auto& [name, caller] : callers_) {
      if (!caller.has_retired) continue;
      open_save(caller, *caller.ahead.front());
      attach_ahead(caller, save_at(caller.number));
    }
    for (const auto& [name, caller] : callers_) {
      for (int save = save_at(caller.number);
           was_cut_short && save != no_save && save < std::ssize(found_.all); ++save)
        found_.all[save].may_be_cut_short = true;
    }
    for (ObservedSave& save : found_.all) std::sort(save.events.begin(), save.events.end());
    first_of_attempt_ = static_cast<int>(found_.all.size());
    callers_.clear();
    open_.clear();
    keys_read_.clear();
  }

  const FileTrace& trace_;
  const StepIndex& steps_;
  const SaveLayout& layout_;
  std::vector<std::string> keys_;  // By version.
  std::vector<int> save_of_;       // Likewise.
  std::set<int> written_;
  std::map<int, int> copies_;                     // By the version that was copied.
  std::set<std::string> keys_read_;               // Of members, in this attempt.
  std::set<std::string> keys_left_;               // Of the members that are there in the end.
  std::map<std::string, uint64_t> largest_left_;  // Of those, by caller.
  ObservedSaves found_;
  std::map<int, uint64_t> largest_;          // By save.
  std::map<int, std::string> first_caller_;  // Likewise.
  std::map<std::string, Caller> callers_;
  std::map<int, OpenFile> open_;  // By thread.
  int first_of_attempt_ = 0;
  int attempt_ = 0;
  bool has_lost_power_ = false;
};

}  // namespace

ObservedSaves find_saves(const History& history, const FileTrace& trace, const StepIndex& steps,
                         const SaveLayout& layout) {
  return SaveFinder(trace, steps, layout).run(history);
}

bool includes(const SaveCalls& all, const SaveCalls& some) {
  return std::ranges::all_of(some, [&](const auto& entry) {
    return entry.second == 0 || (all.contains(entry.first) && all.at(entry.first) >= entry.second);
  });
}

bool has_put_files_in_place(const ObservedSave& save, SaveCalls calls) {
  calls.erase(kind_of(Action::sync, ""));
  return !save.is_torn && includes(save.calls, calls);
}

bool is_whole(const ObservedSave& save, const SaveLayout& layout) {
  // A job may write one of its saves directly, and then `whole` asks for no rename.
  if (layout.drafts.contains(PathShape(save.file).shape)) return false;
  SaveCalls needed = layout.whole;
  for (const std::string& key : save.open_files) {
    const std::string writes = kind_of(Action::write, key);
    if (layout.most.contains(writes)) needed[writes] = layout.most.at(writes);
  }
  return save.has_data && !save.is_torn && !layout.whole.empty() && includes(save.calls, needed);
}

}  // namespace derail
