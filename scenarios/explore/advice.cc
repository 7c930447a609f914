// What a bug is called, what was seen of it, and what would put that right. Nothing is said that the trials
// have not shown.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <span>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/inject/scratch.h"
#include "derail/scenarios/explore/bugs.h"

namespace derail {
namespace {

const FileOperation& operation_of(const Trial& trial) { return trial.timeline->operation_of(trial.cut); }

const std::string& target_of(const FileCall& call) {
  return call.destination.empty() ? call.path : call.destination;
}

std::string read_by(const Trial& trial) { return join_some(trial.result->resume.files_read); }

// A path that the resume looked for in vain, and that is spelt like the way to the save but for its numbers.
std::optional<std::string> wrong_place_of(const ResumeFacts& resume) {
  const Path shape = PathShape(resume.due_file).shape;
  std::optional<std::string> found;
  for (const std::string& missed : resume.files_missed) {
    if (is_within(shape, PathShape(missed).shape) && !is_within(resume.due_file, missed) &&
        !is_within(Path(missed).parent_path(), Path(resume.due_file).parent_path()) &&
        missed.size() > found.value_or("").size())
      found = missed;
  }
  return found;
}

Explanation explain_unused_save(const Trial& trial, const std::vector<std::string>& flags) {
  const ResumeFacts& resume = trial.result->resume;
  const char* diagnosis = "a complete save is not used";
  if (resume.due_file.empty()) return {diagnosis, "resume from the newest save that the job has announced"};
  if (resume.files_read.empty()) {
    if (const auto place = wrong_place_of(resume))
      return {diagnosis,
              fmt::format("the resume looked in {}, and the save is {}. Give every start the same folder",
                          *place, resume.due_file)};
    return {
        diagnosis,
        fmt::format(
            "the restarted job never opened {}. If it needs a flag to resume, give that with --resume-with{}",
            resume.due_file, flags.empty() ? "" : "; likely ones are " + join(flags))};
  }
  if (std::ranges::count(resume.files_read, resume.due_file) > 0)
    return {diagnosis,
            fmt::format("the job read {}, and did not go on from there. Restore the step that it holds",
                        resume.due_file)};
  const std::string& read = resume.files_read.back();
  const bool sorts_as_text =
      PathShape(read).shape == PathShape(resume.due_file).shape && read > resume.due_file;
  return {diagnosis,
          fmt::format("the job read {}, although {} is newer. {}", read_by(trial), resume.due_file,
                      sorts_as_text ? "That is their order as text; order saves by their step as a number"
                                    : "Resume from the newest save")};
}

Explanation explain_any_resume(const Bug& bug, const std::vector<std::string>& flags) {
  const Trial& trial = *bug.trials[0];
  if (trial.needs_real_kill) {
    return {"what a killed run leaves behind spoils the next",
            fmt::format("the job resumes from the same files unless it was really killed, which leaves {}. "
                        "Remove or reuse that at the start",
                        trial.result->left_behind.empty() ? "something outside its folder"
                                                          : join_some(trial.result->left_behind))};
  }
  const auto early = std::ranges::find_if(bug.trials, [](const Trial* one) {
    return one->is_at_a_call() && !one->live && one->timeline->attempt == 0 &&
           one->cut.operations <= one->timeline->saves.at(0).begin;
  });
  if (early != bug.trials.end() && bug.kind == FindingKind::resume_failed) {
    const auto first = std::min_element(early, bug.trials.end(), [](const Trial* left, const Trial* right) {
      return std::pair(left->live || left->timeline->attempt > 0, left->cut.operations) <
             std::pair(right->live || right->timeline->attempt > 0, right->cut.operations);
    });
    return {"what a killed run leaves behind spoils the next",
            fmt::format("the job cannot start again from its {} on, before any save. Accept or remove that "
                        "at the start; flock leaves no stale lock",
                        describe(operation_of(**first).call))};
  }
  if (std::ranges::all_of(bug.trials, [](const Trial* one) { return one->result->resume.is_after_training; }))
    return {"a job that has done its last step goes wrong when it is started again",
            "resumes from earlier saves are right. Skip the training if the restored step is the last"};
  if (bug.kind == FindingKind::lost_progress) return explain_unused_save(trial, flags);
  const auto unused = std::ranges::find_if(bug.trials, [](const Trial* one) {
    return read_by(*one).empty() && one->result->error_of(FindingKind::lost_progress) != nullptr;
  });
  if (unused != bug.trials.end() && read_by(trial).empty()) return explain_unused_save(**unused, flags);
  const std::string read = read_by(trial).empty() ? "opened no checkpoint" : "read " + read_by(trial);
  if (bug.kind != FindingKind::diverged && trial.timeline->journal.storage == "node-local")
    return {
        "a complete save cannot be resumed from",
        fmt::format("the resume {}, and each rank saw only its own node's files. Have each write all that it "
                    "reads, markers and metadata too, or save to shared storage",
                    read)};
  if (bug.kind != FindingKind::diverged)
    return {"a complete save cannot be resumed from",
            fmt::format("the save had made all its calls. The resume {}, and failed as above", read)};
  const auto is_in_background = [](const FileOperation& one) {
    return is_saving(one) && one.is_in_background;
  };
  if (!trial.timeline->faults.empty() &&
      std::ranges::any_of(trial.timeline->journal.operations, is_in_background)) {
    return {"a complete save does not bring all state back",
            fmt::format("the resume {}, which a background thread had written while training went on. Either "
                        "some state is not saved and restored, or it changes before that thread has written "
                        "it. Copy it before the save begins",
                        read)};
  }
  return {"some state is never saved or restored",
          fmt::format("the resume {} of a complete save, and then ended differently. Whatever changes during "
                      "training and is not loaded from there is lost",
                      read),
          true};
}

// Training is over, and no save follows. If the file is of the last save, a slower rank may still be saving.
bool is_clean_up(const Trial& trial) {
  const std::span all(trial.timeline->journal.operations);
  const size_t index = trial.timeline->index_of(trial.cut);
  const size_t end_of_training = trial.timeline->last_step_at;
  if (index < end_of_training || trial.result->error()->kind != FindingKind::resume_failed) return false;
  const bool is_of_last_save =
      std::ranges::any_of(all.subspan(end_of_training), [&](const FileOperation& other) {
        return other.node == all[index].node && other.call.op == FileOp::write;
      });
  return std::ranges::all_of(all.subspan(index), [&](const FileOperation& later) {
    return !is_saving(later) || later.call.op == FileOp::remove ||
           (is_of_last_save && later.call.caller() != all[index].call.caller());
  });
}

std::string end_of_window(const Bug& bug) {
  if (bug.next_safe == nullptr) return "the end of the save";
  const FileOperation& end = operation_of(*bug.next_safe);
  const auto is_an_earlier_write = [&](const Trial* trial) {
    return trial->is_at_a_call() && trial->timeline == bug.next_safe->timeline &&
           &operation_of(*trial) < &end && operation_of(*trial).node == end.node &&
           operation_of(*trial).call.op == FileOp::write;
  };
  const bool is_last = end.call.op == FileOp::write && std::ranges::any_of(bug.trials, is_an_earlier_write);
  return (is_last ? "the last " : "the ") + describe(end.call);
}

// Whether it renames what this save has written, and not an older one.
bool publishes_a_draft(const Trial& trial) {
  const Timeline& timeline = *trial.timeline;
  const size_t rename = timeline.index_of(trial.cut);
  for (size_t index = rename; index-- > 0 && timeline.steps[index] == timeline.steps[rename] &&
                              !timeline.is_between_saves({index + 1});) {
    const FileCall& call = timeline.journal.operations[index].call;
    if (call.op == FileOp::write && is_within(call.path, operation_of(trial).call.path)) return true;
  }
  return false;
}

// An entry that the job had just made newer than its last save, and that the resume has read in place of
// that.
std::optional<std::string> touched_and_read(const Trial& trial) {
  const Journal& journal = trial.timeline->journal;
  const ResumeFacts& resume = trial.result->resume;
  const DiskState state = state_at(journal, trial.cut);
  std::optional<std::string> touched;
  int64_t touched_at = 0;
  int64_t saved_at = INT64_MAX;
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const std::string name = journal.name_of(path);
    const auto is_in_it = [&](const std::string& file) { return is_within(file, name); };
    if (name == resume.due_file) saved_at = state.nodes[node].modified;
    if (std::ranges::count(operation_of(trial).times, node, &TimeChange::node) > 0 &&
        std::ranges::any_of(resume.files_read, is_in_it))
      std::tie(touched, touched_at) = std::tie(name, state.nodes[node].modified);
  });
  return touched_at > saved_at && std::ranges::count(resume.files_read, resume.due_file) == 0 ? touched
                                                                                              : std::nullopt;
}

Explanation explain_torn_save(const Bug& bug) {
  const Trial& trial = *bug.trials[0];
  if (const auto touched = bug.kind == FindingKind::lost_progress ? touched_and_read(trial) : std::nullopt)
    return {"a complete save is not used",
            fmt::format(
                "the job had just set the time of {}, and the resume chose that. Order saves by their step",
                *touched)};
  const FileOperation& opener = operation_of(trial);
  const FileCall& call = opener.call;
  const std::string until = end_of_window(bug);
  if (!is_saving(opener)) {
    return {"a file outside the checkpoints gets out of step with them",
            fmt::format("a crash is not survived from the {} until {}. {}, or cut it back to the "
                        "checkpoint's step when resuming",
                        describe(call), until,
                        call.op == FileOp::rename ? "Keep that file's content in the checkpoint"
                                                  : "Replace that file by a rename")};
  }
  const std::vector<FileOperation>& all = trial.timeline->journal.operations;
  const auto next = all.begin() + static_cast<ptrdiff_t>(trial.timeline->index_of(trial.cut)) + 1;
  const bool is_removal =
      call.op == FileOp::remove ||
      (call.op == FileOp::rename && bug.kind == FindingKind::lost_progress && !publishes_a_draft(trial));
  if (!call.request.empty()) {
    return {bug.kind == FindingKind::lost_progress ? "there is a moment without the last checkpoint"
                                                   : "a save can tear",
            fmt::format(
                "the bucket holds nothing that the job resumes from correctly between the {} and {}. {}",
                describe(call), until,
                is_removal
                    ? "Delete the old save only once the new one is whole and published"
                    : "Give each save new keys, write one pointer or marker last, and resume only by that")};
  }
  if (!is_removal && storage_model(trial.timeline->journal.storage)
                         .refusal_of({.kind = MountCall::Kind::rename, .exists = true}, {}))
    return {"a save can tear",
            fmt::format("a crash is not survived from the {} until {}. This storage has no rename, so give "
                        "each save and each try at it new names, and resume only from those with a marker",
                        describe(call), until)};
  if (is_removal && is_clean_up(trial)) {
    return {"the removal of the last save can be cut short",
            fmt::format("a resume takes what is left after the {} for a whole save. First remove the file by "
                        "which a resume finds it, or rename its folder away",
                        describe(call))};
  }
  if (is_removal) {
    return {bug.kind == FindingKind::lost_progress ? "there is a moment without the last checkpoint"
                                                   : "a save can tear",
            fmt::format("no checkpoint {}exists between the {} and {}. Rename the new one over the old, or "
                        "remove the old only after that",
                        bug.kind == FindingKind::lost_progress ? "" : "that the job can use ", describe(call),
                        until)};
  }
  const char* diagnosis =
      bug.kind == FindingKind::diverged ? "a save can tear, and the job resumes from parts that do not match"
      : bug.kind == FindingKind::lost_progress ? "there is a moment without the last checkpoint"
                                               : "a save can tear";
  if (call.op == FileOp::truncate)
    return {diagnosis, fmt::format("{} was truncated in place, and is of no use until {}. Write a temporary "
                                   "file, and rename it over the old one",
                                   call.path, until)};
  if (call.op == FileOp::rename || call.op == FileOp::link) {
    const bool is_link =
        opener.node != no_node && trial.timeline->journal.nodes[opener.node].kind == DiskNode::Kind::link;
    return {diagnosis,
            fmt::format("{}{} {} before {}. {}", is_link ? "the link " : "", target_of(call),
                        is_link ? "moved" : "was put in place", until,
                        is_link ? "Move it last, once all that it leads to is written"
                                : "Publish a save with one rename, once every part and rank is done")};
  }
  const bool is_staged = std::any_of(next, all.end(), [&](const FileOperation& later) {
    return later.call.op == FileOp::rename && is_within(call.path, later.call.path) &&
           (later.node == opener.node || later.call.path != call.path);
  });
  if (is_staged)
    return {diagnosis, fmt::format("the resume trips over {}, which is still under its temporary name until "
                                   "{}. Have it pass over such names, or remove them",
                                   call.path, until)};
  const bool is_read = std::ranges::any_of(trial.result->resume.files_read, [&](const std::string& file) {
    return is_within(file, call.path) || is_within(call.path, file);
  });
  // A marker is not read either, but then the job fails on another file.
  if (!is_read && call.op != FileOp::mkdir && bug.kind == FindingKind::resume_failed &&
      trial.result->error()->message.find(call.path) != std::string::npos)
    return {diagnosis,
            fmt::format("the job cannot start again from the {} until {}, although it does not read "
                        "that file. Write under a temporary name and rename, or have a resume replace "
                        "or pass over what a killed save has left",
                        describe(call), until)};
  return {diagnosis,
          fmt::format("{} is there under its final name before {}, and a resume takes it for whole. Write "
                      "under a temporary name and rename, or resume only from saves that are complete",
                      call.path, until)};
}

Explanation explain_power_loss(const Bug& bug) {
  const Trial& trial = *bug.trials[0];
  const Journal& journal = trial.timeline->journal;
  const DiskState state = state_at(journal, {trial.cut.operations});
  std::vector<std::string> unsynced;
  std::vector<std::string> others;  // Such as logs.
  std::set<NodeId> saved;
  for (const FileOperation& operation : journal.operations) {
    if (is_saving(operation)) saved.insert(operation.node);
  }
  for_each_entry(journal, state, [&](const Path& path, NodeId node) {
    const std::string name = journal.name_of(path);
    if (state.nodes[node].unsynced > 0 && path_matches(trial.cut.only, name) && !is_bytecode_cache(name))
      (saved.contains(node) ? unsynced : others).push_back(name);
  });
  if (unsynced.empty()) unsynced = std::move(others);
  std::stable_partition(unsynced.begin(), unsynced.end(), [&](const std::string& name) {
    return std::ranges::count(trial.result->resume.files_read, name) > 0;
  });
  const char* diagnosis = bug.kind == FindingKind::lost_progress ? "a power loss can undo a completed save"
                                                                 : "a save does not survive a power loss";
  if (trial.cut.lose == Loss::names || unsynced.empty())
    return {diagnosis,
            "the files' data was not at fault, but a change to their folder had not been synced. fsync the "
            "folder after the rename, and before removing older checkpoints"};
  return {diagnosis, fmt::format("{} had not been synced. fsync each file before it is renamed or a marker "
                                 "vouches for it, and then fsync its folder",
                                 join_some(unsynced))};
}

Explanation explain_preemption(const Bug& bug) {
  const Trial& trial = *bug.trials[0];
  const int number = trial.live && trial.live->back().signal != 0 ? trial.live->back().signal : SIGTERM;
  const std::string signal = signal_name(number);
  const char* diagnosis = "a preemption is not survived";
  if (const Finding* error = trial.result->error();
      error != nullptr && error->reason == Reason::lost_with_the_pod)
    return {"the checkpoints end with the pod", "save them on a persistent volume"};
  if (bug.kind == FindingKind::hang)
    return {"the job hangs after a warning signal",
            "have the handler only set a flag, and have all ranks agree on it between steps, so that they "
            "save and leave together. If the job was only slow, raise --grace"};
  if (bug.kind == FindingKind::early_success)
    return {
        "the job passes for finished after a warning signal",
        "under Slurm, requeue the job before it exits. Elsewhere, exit with 128 plus the signal's number. A "
        "script has to pass its trainer's status on, also of one that dies before it has set its handler"};
  if (trial.result->resume.has_read_a_save_after_the_signal) {
    return {diagnosis,
            fmt::format("the resume read {}, which was saved after {}, and saves at other times are "
                        "fine. That one has to hold all the state of one finished step, on every rank",
                        read_by(trial), signal)};
  }
  if (bug.kind == FindingKind::bad_exit)
    return {diagnosis,
            "allow the job a restart in its manifest, or end with a status after which it gets one"};
  if (trial.result->was_unhandled)
    return {diagnosis,
            fmt::format("the job died of {} at once. What it left then is what the resume fails on", signal)};
  return {diagnosis, fmt::format("the job caught {}, and the resume read no save from after that. Look at "
                                 "what it does or removes on its way out",
                                 signal)};
}

Explanation explain_exception(const Bug& bug) {
  const Trial& trial = *bug.trials[0];
  if (trial.result->resume.has_read_a_save_after_the_signal)
    return {"an exception leads to a bad save",
            fmt::format("the resume read {}, which was saved after the exception, amid a step or a save. "
                        "Save nothing then, or a copy of the last whole step",
                        read_by(trial))};
  if (bug.kind == FindingKind::hang)
    return {"the job hangs after an exception",
            "let it end the process. Its way out must not wait for a thread, or for ranks that know nothing "
            "of it"};
  return {"an exception is not survived",
          "a kill at the same moment is. Look at what the job's `except` and `finally` blocks do, and at its "
          "status"};
}

Explanation explain_partial_kill(const Bug& bug) {
  if (bug.kind == FindingKind::hang)
    return {"the death of one process goes unnoticed",
            "watch each process that the job starts, and end the job or start that one again when it dies"};
  if (bug.kind == FindingKind::early_success)
    return {
        "the job passes for finished although one of its processes has died",
        "exit with an error unless every process has succeeded; a bare `wait` in a script always gives 0"};
  return {"the death of one process is not survived",
          "a kill of the whole job is. Look at what the other processes do, save or remove once they have "
          "lost it"};
}

Explanation explain_other_fault(const Bug& bug) {
  const Trial& trial = *bug.trials[0];
  if (bug.family == FaultFamily::power_loss && trial.is_at_a_call()) return explain_power_loss(bug);
  if (bug.family == FaultFamily::preempt) return explain_preemption(bug);
  if (bug.family == FaultFamily::raise) return explain_exception(bug);
  if (trial.is_a_partial_kill()) return explain_partial_kill(bug);
  if (trial.changes_nodes())
    return {
        "the job does not come back right on other nodes",
        "have the ranks agree on a save that all of them can get, or start over together if there is none"};
  if (trial.live && type_of(trial.live->back().kind) == FaultType::short_pages)
    return {"only the first page of a listing is read",
            "go on while IsTruncated is true, as a paginator does"};
  if (trial.fails_reads())
    return {"a read that fails is taken for a missing checkpoint",
            "start over only on a 404 or NoSuchKey, and let any other error end the job"};
  if (trial.live && type_of(trial.live->back().kind) == FaultType::lost_reply)
    return {"a call that succeeds and seems to fail is not survived",
            "look whether it has taken effect before undoing or removing anything"};
  if (bug.family == FaultFamily::overlap)
    return {"two attempts at once are not survived",
            "fence the old one out: hold a lock for the whole run, or have each start take a new token and "
            "check it before each save"};
  const std::string call = trial.is_at_a_call() ? describe(operation_of(trial).call) : "write";
  if (bug.family == FaultFamily::io_error && bug.kind == FindingKind::swallowed_error)
    return {"a failed save goes unnoticed",
            "let the error end the job, or try the whole save again. That goes for a close, a sync and a "
            "background writer too"};
  if (bug.family == FaultFamily::io_error)
    return {"a write error is not survived", bug.kind == FindingKind::hang
                                                 ? "pass a writer's error on to whoever waits for it"
                                                 : "publish nothing of a save in which a call has failed, "
                                                   "and keep the old checkpoint until the new one is whole"};
  if (bug.family == FaultFamily::disk_full && bug.kind == FindingKind::swallowed_error)
    return {"a failed write goes unnoticed",
            fmt::format("the {} failed, and the job went on to exit with 0. Let the error end it, and "
                        "publish nothing after that",
                        call)};
  if (bug.family == FaultFamily::disk_full)
    return {"a full disk is not survived",
            fmt::format("once the {} has failed, the job leaves nothing that it resumes from correctly. Keep "
                        "the old checkpoint until the new one is whole",
                        call)};
  return {
      "something outside the job's folder does not survive a kill",
      fmt::format(
          "the job resumes from the same files unless it was really killed{}",
          trial.result->left_behind.empty() ? "" : ", which leaves " + join_some(trial.result->left_behind))};
}

}  // namespace

Explanation explain(const Bug& bug, const std::vector<std::string>& resume_flags) {
  const Trial& trial = *bug.trials[0];
  if (bug.kind == FindingKind::leak)
    return {"the job leaves something behind",
            "wait for child processes and unlink shared memory before exiting"};
  if (bug.kind == FindingKind::expectation || bug.kind == FindingKind::ranks_disagree)
    return {"what the file expects does not hold", ""};
  switch (bug.cause) {
    case Bug::Cause::no_fault:
      if (trial.is_first_on_storage)
        return {"the job works on a local disk, and not " + std::string(trial.journal_title),
                "nothing was killed or delayed. Do without the property that is named above, or give the "
                "mount's options under `storage`"};
      return {"the job breaks when a writer is slow",
              "nothing was killed, and calls on the checkpoints were only delayed. Put a barrier between "
              "those who touch one path"};
    case Bug::Cause::over_the_limit:
      return {"a crash loses more steps than the file allows", "save more often, or raise `max_lost_steps`"};
    case Bug::Cause::any_resume:
      return explain_any_resume(bug, resume_flags);
    case Bug::Cause::torn_save:
      return explain_torn_save(bug);
    case Bug::Cause::second_resume:
      if (trial.is_at_a_call() && !trial.timeline->is_between_saves(trial.cut) &&
          is_saving(operation_of(trial)))
        return {"a resumed job's own saves cannot be relied on",
                "this happens only in a resumed run: " + explain_torn_save(bug).advice};
      return {"a resumed job's own saves cannot be relied on",
              "a first resume is right, and one from what the resumed job wrote is not. Look at what it "
              "saves, and where, once it has loaded a checkpoint"};
    case Bug::Cause::other_fault:
      break;
  }
  return explain_other_fault(bug);
}

}  // namespace derail
