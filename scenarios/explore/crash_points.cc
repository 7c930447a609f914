#include "derail/scenarios/explore/crash_points.h"

#include <algorithm>
#include <bit>

#include "derail/inject/scratch.h"

namespace derail {
namespace {

// The second save tells most, since it is the first that has something to destroy. Then come the first and
// the end.
int order_of_save(const Timeline& timeline, const std::vector<const Save*>& saves, size_t index) {
  if (index >= timeline.last_step_at) return 2;
  const auto place =
      std::partition_point(saves.begin(), saves.end(), [&](const Save* save) { return save->end <= index; }) -
      saves.begin();
  return place < 2 ? 1 - static_cast<int>(place) : static_cast<int>(place) + 1;
}

// Removing the newest save, as a job does when it cleans up, takes the same calls as removing an old one. But
// it leaves nothing to fall back on, so the one does not stand for the other.
class NewestSave {
 public:
  explicit NewestSave(const Timeline& timeline) : timeline_(timeline) {}

  // For each operation in turn.
  bool is_taken_apart_by(size_t index) {
    const FileOperation& operation = timeline_.journal.operations[index];
    const FileOp op = operation.call.op;
    if (op == FileOp::remove || op == FileOp::rename)
      return changed_at_.contains(operation.node) && changed_at_.at(operation.node) >= begin_;
    if (op == FileOp::read || op == FileOp::sync || !is_saving(operation)) return false;
    changed_at_[operation.node] = index;
    const auto save =
        std::ranges::partition_point(timeline_.saves, [&](const Save& one) { return one.end <= index; });
    if (op == FileOp::write && save != timeline_.saves.end()) begin_ = save->begin;
    return false;
  }

 private:
  const Timeline& timeline_;
  std::map<NodeId, size_t> changed_at_;
  size_t begin_ = 0;
};

}  // namespace

std::vector<const Save*> real_saves(const Timeline& timeline) {
  std::vector<const Save*> saves;
  for (const Save& save : timeline.saves) {
    if (save.has_data && save.end <= timeline.last_step_at) saves.push_back(&save);
  }
  return saves;
}

std::vector<CrashPoint> find_crash_points(const Timeline& timeline, const PathNormalizer& normalizer) {
  const std::vector<FileOperation>& operations = timeline.journal.operations;
  const std::vector<const Save*> saves = real_saves(timeline);
  std::vector<CrashPoint> points;
  std::map<std::string, size_t> counts;
  std::map<NodeId, std::vector<size_t>> rows;
  NewestSave newest(timeline);
  for (size_t index = 0; index < operations.size(); ++index) {
    const FileOperation& operation = operations[index];
    const bool is_on_newest = newest.is_taken_apart_by(index);
    if (is_bytecode_cache(operation.call.path) || operation.is_amid_a_batch) continue;
    if (operation.call.op == FileOp::read && (timeline.attempt == 0 || timeline.steps[index])) continue;
    CrashPoint& point = points.emplace_back(
        CrashPoint{index, name_of(operation.call.op) + normalizer.shape_of(operation.call)});
    if (is_on_newest) point.kind += " of the newest save";
    point.nth = counts[point.kind]++;
    point.save_order = order_of_save(timeline, saves, index);
    std::vector<size_t>& row = rows[operation.node];
    if (operation.call.op != FileOp::write ||
        (!row.empty() && points[row.back()].save_order != point.save_order))
      row.clear();
    if (operation.call.op != FileOp::write) continue;
    point.in_row = row.size();
    row.push_back(points.size() - 1);
  }
  std::map<NodeId, size_t> lengths;
  for (auto point = points.rbegin(); point != points.rend(); ++point) {
    size_t& length = lengths[operations[point->index].node];
    point->row = length = std::max(length, point->in_row + 1);
    if (point->in_row == 0) length = 0;
    point->of_kind = counts[point->kind];
  }
  // A run of writes is halved again and again, which finds the edge of a failing window soonest.
  const auto order_of = [](const CrashPoint& point) {
    return std::tuple(!point.is_at_an_end(), point.is_at_an_end() ? 0 : -std::countr_zero(point.in_row),
                      point.save_order);
  };
  std::stable_sort(points.begin(), points.end(), [&](const CrashPoint& left, const CrashPoint& right) {
    return order_of(left) < order_of(right);
  });
  return points;
}

std::optional<uint64_t> half_of(const FileOperation& operation) {
  const bool can_tear = operation.call.op == FileOp::write && operation.call.request.empty() &&
                        !operation.data.empty() && operation.data[0].size > 1;
  return can_tear ? std::optional(operation.data[0].size / 2) : std::nullopt;
}

}  // namespace derail
