#include "derail/core/folded_steps.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "derail/core/descriptor.h"
#include "derail/core/error.h"
#include "derail/core/message.h"

namespace derail {
namespace {

constexpr size_t fewest_steps_in_a_fold = 16;
constexpr size_t most_steps_in_a_fold = 2048;
constexpr size_t scratch_file_bytes = size_t{16} << 20;

// Which of the steps the invariant keeps out of the folds.
std::vector<bool> find_outer_steps(std::span<const Event> steps) {
  struct Stretch {
    size_t last = 0;
    int64_t highest = 0;
    std::optional<int64_t> epoch;
  };
  std::vector<bool> is_outer(steps.size());
  std::map<std::pair<Attempt, int>, Stretch> stretches;
  for (size_t index = 0; index < steps.size(); ++index) {
    const auto follow = [&](const auto& report, int rank) {
      const auto [entry, is_new] = stretches.try_emplace({report.who, rank}, Stretch{index});
      Stretch& stretch = entry->second;
      const bool begins = is_new || report.epoch != stretch.epoch ||
                          (report.step < stretch.highest && report.step + 1 < stretch.highest);
      if (begins) is_outer[index] = is_outer[stretch.last] = true;
      stretch = {index, begins ? report.step : std::max(stretch.highest, report.step), report.epoch};
    };
    if (const auto* step = std::get_if<StepReported>(&steps[index].data)) follow(*step, -1);
    if (const auto* step = std::get_if<RankStepped>(&steps[index].data)) follow(*step, step->rank);
  }
  for (const auto& [reporter, stretch] : stretches) is_outer[stretch.last] = true;
  return is_outer;
}

bool any_event(const History& history, const std::function<bool(const Event&, size_t)>& test) {
  for (size_t index = 0; index < history.events.size(); ++index) {
    const auto holds = [&](const Event& event) { return test(event, index); };
    const auto* fold = std::get_if<StepsFolded>(&history.events[index].data);
    if (fold != nullptr ? std::ranges::any_of(unfold(*fold), holds) : holds(history.events[index]))
      return true;
  }
  return false;
}

}  // namespace

// A message that holds the steps. It is in a mapped file rather than behind a file descriptor, since derail's
// forks close those.
class PackedSteps {
 public:
  std::string own_bytes;
  std::shared_ptr<char> mapping;
  std::string_view mapped_bytes;
  mutable std::vector<Event> unfolded;
};

class StepFolder::ScratchFile {
 public:
  ScratchFile() {
    std::string name = std::filesystem::temp_directory_path() / "derail-steps-XXXXXX";
    file_.reset(checked(mkostemp(name.data(), O_CLOEXEC), "make", name));
    unlink(name.c_str());
    void* start = mmap(nullptr, scratch_file_bytes, PROT_READ, MAP_SHARED, file_.get(), 0);
    if (start == MAP_FAILED) throw_errno("map", name);
    mapping_.reset(static_cast<char*>(start), [](char* bytes) { munmap(bytes, scratch_file_bytes); });
  }

  bool has_room_for(const std::string& bytes) const { return size_ + bytes.size() <= scratch_file_bytes; }

  PackedSteps append(const std::string& bytes) {
    write_all(file_.get(), bytes, "a file of steps");
    return {{}, mapping_, {mapping_.get() + std::exchange(size_, size_ + bytes.size()), bytes.size()}};
  }

 private:
  ScopedFd file_;
  std::shared_ptr<char> mapping_;
  size_t size_ = 0;
};

StepFolder::StepFolder(size_t events_before_folding) : events_to_go_(events_before_folding) {}
StepFolder::~StepFolder() = default;

void StepFolder::add(History& history, Event event) {
  const bool is_a_step =
      std::holds_alternative<StepReported>(event.data) || std::holds_alternative<RankStepped>(event.data);
  if (!is_a_step || steps_in_a_row_ == most_steps_in_a_fold) fold_last_steps(history.events);
  history.events.push_back(std::move(event));
  if (events_to_go_ > 0) {
    --events_to_go_;
  } else if (is_a_step) {
    ++steps_in_a_row_;
  }
}

void StepFolder::fold_last_steps(std::vector<Event>& events) {
  const auto count = static_cast<ptrdiff_t>(std::exchange(steps_in_a_row_, 0));
  if (std::cmp_less(count, fewest_steps_in_a_fold)) return;
  std::vector<Event> steps(std::make_move_iterator(events.end() - count),
                           std::make_move_iterator(events.end()));
  events.erase(events.end() - count, events.end());
  const std::vector<bool> is_outer = find_outer_steps(steps);
  std::vector<Event> inner;
  for (size_t index = 0; index < steps.size(); ++index) {
    if (!is_outer[index]) {
      inner.push_back(std::move(steps[index]));
      continue;
    }
    if (inner.size() >= fewest_steps_in_a_fold) {
      events.push_back({inner.front().time, store(inner)});
    } else {
      std::ranges::move(inner, std::back_inserter(events));
    }
    inner.clear();
    events.push_back(std::move(steps[index]));
  }
}

// Without room on the disk they take memory, and nothing else changes.
StepsFolded StepFolder::store(const std::vector<Event>& steps) {
  const std::string bytes = encode_message(steps);
  try {
    if (!file_ || !file_->has_room_for(bytes)) file_ = std::make_unique<ScratchFile>();
    if (file_->has_room_for(bytes)) return {std::make_shared<const PackedSteps>(file_->append(bytes))};
  } catch (const std::runtime_error&) {
    file_.reset();
  }
  return fold_in_memory(steps);
}

StepsFolded fold_in_memory(const std::vector<Event>& steps) {
  return {std::make_shared<const PackedSteps>(PackedSteps{encode_message(steps)})};
}

std::vector<Event> unfold(const StepsFolded& fold) {
  const PackedSteps& packed = *fold.steps;
  auto steps = decode_message<std::vector<Event>>(packed.mapping ? packed.mapped_bytes
                                                                 : std::string_view(packed.own_bytes));
  if (packed.mapping) madvise(packed.mapping.get(), scratch_file_bytes, MADV_DONTNEED);
  return steps;
}

const std::vector<Event>& unfold_for_good(const StepsFolded& fold) {
  if (fold.steps->unfolded.empty()) fold.steps->unfolded = unfold(fold);
  return fold.steps->unfolded;
}

void for_each_event(const History& history, const std::function<void(const Event&, size_t)>& visit) {
  any_event(history, [&](const Event& event, size_t index) { return visit(event, index), false; });
}

void for_each_step(const History& history, const std::function<void(Timed<StepReported>)>& visit) {
  find_step(history, [&](Timed<StepReported> step) { return visit(step), false; });
}

std::optional<Duration> find_step(const History& history,
                                  const std::function<bool(Timed<StepReported>)>& test) {
  std::optional<Duration> time;
  any_event(history, [&](const Event& event, size_t) {
    const auto* step = std::get_if<StepReported>(&event.data);
    if (step != nullptr && test({event.time, step})) time = event.time;
    return time.has_value();
  });
  return time;
}

bool reports_values(const History& history) {
  return find_step(history, [](Timed<StepReported> step) { return !step->values.empty(); }).has_value();
}

std::vector<Timed<StepReported>> outer_steps(const History& history) {
  std::vector<Timed<StepReported>> steps;
  for (const Event& event : history.events) {
    if (const auto* step = std::get_if<StepReported>(&event.data)) steps.push_back({event.time, step});
  }
  return steps;
}

}  // namespace derail
