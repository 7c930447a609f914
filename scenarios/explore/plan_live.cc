// The trials that take a running job.
#include <fmt/core.h>

#include <algorithm>

#include "derail/scenarios/explore/live_faults.h"
#include "derail/scenarios/explore/plan.h"

namespace derail {
namespace {

constexpr size_t first_full_disks_of_a_kind = 2;

void add_full_disks(const Timeline& timeline, const std::vector<CrashPoint>& points,
                    const PathNormalizer& normalizer, bool is_exhaustive, TrialList& plan) {
  const auto& all = timeline.journal.operations;
  // A store through a memory map cannot be made to fail.
  if (std::ranges::none_of(all, [](const FileOperation& one) {
        return one.call.op == FileOp::write && !one.is_mapped && one.call.request.empty();
      }))
    return;
  struct Moment {
    const CrashPoint* point;
    std::optional<uint64_t> bytes;
    std::string kind;
    bool matters;
  };
  std::vector<Moment> moments;
  std::map<std::string, size_t> last_of_kind;
  for (const CrashPoint& point : points) {
    const FileOperation& operation = all[point.index];
    const FileOp op = operation.call.op;
    if ((op != FileOp::write && op != FileOp::mkdir) || operation.is_mapped || !point.is_at_an_end() ||
        !operation.call.request.empty())
      continue;
    for (const bool is_partial : {false, true}) {
      const std::optional<uint64_t> bytes = is_partial ? half_of(operation) : std::nullopt;
      const std::string kind =
          fmt::format("{} {} {} {}", operation.call.caller(), point.kind, point.in_row == 0, is_partial);
      const bool matters = operation.is_on_checkpoints || operation.is_on_outputs;
      if (is_partial && (!bytes || !matters || point.in_row + 1 != point.row)) continue;
      moments.push_back({&point, bytes, kind, matters});
      last_of_kind[kind] = std::max(last_of_kind[kind], point.index);
    }
  }
  std::map<std::string, size_t> counts;
  for (const auto& [point, bytes, kind, matters] : moments) {
    // No later save makes up for the last.
    const size_t nth = ++counts[kind];
    const bool is_tried =
        is_exhaustive || nth == 1 ||
        (matters && (nth <= first_full_disks_of_a_kind || point->index == last_of_kind[kind]));
    Fault fault{"disk-full", "all", is_tried ? trigger_at(timeline, point->index, normalizer) : Trigger()};
    if (fault.when.file) fault.when.file->bytes = bytes;
    Trial& trial = plan.add(FaultFamily::disk_full, {bytes ? point->index : point->index + 1, bytes}, kind);
    trial.live = is_tried ? std::vector{fault} : std::vector<Fault>();
    trial.shape =
        interned(all[point->index].call.op == FileOp::write && matters ? "disk-full " + point->kind : "");
    if (!is_tried) trial.state = Trial::State::skipped;
  }
}

}  // namespace

std::deque<Trial> plan_live(const Baseline& baseline, const Timeline& timeline,
                            const std::set<FaultFamily>& families, bool is_exhaustive) {
  TrialList plan(timeline);
  const std::vector<CrashPoint> points = find_crash_points(timeline, baseline.normalizer);
  if (families.contains(FaultFamily::kill)) add_real_kills(baseline, timeline, points, plan);
  if (families.contains(FaultFamily::kill)) add_node_changes(baseline, timeline, plan);
  if (families.contains(FaultFamily::disk_full))
    add_full_disks(timeline, points, baseline.normalizer, is_exhaustive, plan);
  if (families.contains(FaultFamily::preempt)) add_preemptions(baseline, timeline, points, plan);
  if (families.contains(FaultFamily::io_error)) add_write_errors(baseline, timeline, points, plan);
  if (families.contains(FaultFamily::io_error)) add_storage_errors(baseline, timeline, plan);
  if (families.contains(FaultFamily::raise)) add_exceptions(baseline, plan);
  if (families.contains(FaultFamily::overlap)) add_overlaps(baseline, timeline, plan);
  return plan.take();
}

}  // namespace derail
