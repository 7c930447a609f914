#include "derail/supervisor/local/checkpoint_watch.h"

#include <sys/stat.h>

#include "derail/core/storage_paths.h"
#include "derail/inject/scratch.h"
#include "derail/supervisor/process/proc.h"

namespace derail {
namespace {

// Listing more files than this takes at most one part in `time_share` of the time.
constexpr size_t cheap_listing = 100;
constexpr int time_share = 20;
constexpr size_t most_files_per_event = 200;

}  // namespace

CheckpointWatch::CheckpointWatch(const Job& job, const Workspace& workspace, Recorder& recorder,
                                 Tracer& tracer)
    : workspace_(workspace), recorder_(recorder), tracer_(tracer), places_(job.checkpoints) {}

CheckpointWatch::Listing CheckpointWatch::list() const {
  Listing listing;
  for (const Path& place : workspace_.matches(places_)) {
    for (const Path& file : files_below(place)) {
      struct stat status {};
      if (lstat(file.c_str(), &status) < 0 || is_scratch(file.lexically_relative(place))) continue;
      listing[is_within(file, buckets_folder(workspace_.folder()))
                  ? Path(job_name_of(file, workspace_.folder()))
                  : file.lexically_relative(workspace_.folder())] = {status.st_ino, status.st_size,
                                                                     nanoseconds_of(status.st_mtim)};
    }
  }
  return listing;
}

// A save in the background may stand still for many steps, half written.
void CheckpointWatch::leave_out_open_files(Listing& listing) const {
  std::set<uint64_t> inodes;
  for (const pid_t pid : tracer_.processes()) inodes.merge(proc::inodes_open_for_writing(pid));
  std::erase_if(listing, [&](const auto& entry) { return inodes.contains(std::get<0>(entry.second)); });
}

void CheckpointWatch::record_changes(const Attempt& who, const Listing& listing) {
  CheckpointsWritten written{who, listed_at_step_};
  for (const auto& [name, version] : listing) {
    const auto before = listing_.find(name);
    const bool is_new = before == listing_.end() || before->second != version;
    if (is_new && written.files.size() < most_files_per_event) written.files.push_back(name);
  }
  has_seen_a_write_ = has_seen_a_write_ || !written.files.empty();
  if (!written.files.empty()) recorder_.record(std::move(written));
}

void CheckpointWatch::on_step(const TaskRun& run, int64_t step) {
  if (!rank_) rank_ = run.info.rank;
  if (places_.empty() || rank_ != run.info.rank) return;
  const bool is_first = std::exchange(followed_, run.who) != run.who;
  if (is_first) listed_at_step_ = step;
  if (!is_first) has_seen_a_save_ = has_seen_a_write_;
  const Clock::time_point start = Clock::now();
  if (start < next_listing_ || (!is_in_step_ && !run.output.is_caught_up())) return;
  Listing listing = list();
  if (listing.size() > cheap_listing) next_listing_ = start + (Clock::now() - start) * time_share;
  if (listing != listing_) leave_out_open_files(listing);
  // If the job has run ahead, these files may be from any later step.
  if (!is_in_step_ && !run.output.is_caught_up()) return;
  // What is there at an attempt's first step comes from its start-up, or from an earlier attempt.
  if (!is_first) record_changes(run.who, listing);
  listing_ = std::move(listing);
  listed_at_step_ = step;
}

void CheckpointWatch::on_ended(const TaskRun& run) {
  if (followed_ != run.who) return;
  Listing listing = list();
  record_changes(run.who, listing);
  listing_ = std::move(listing);
}

bool CheckpointWatch::has_seen_a_save() const { return rank_ ? has_seen_a_save_ : !list().empty(); }

}  // namespace derail
