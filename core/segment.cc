#include "derail/core/segment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <boost/interprocess/mapped_region.hpp>
#include <climits>

#include "derail/core/error.h"

namespace derail {
namespace ipc = boost::interprocess;
namespace {

// Lets Boost.Interprocess map a memfd. A named object could outlive a killed job, and /dev/shm is small
// in containers.
struct UnnamedMemory {
  int fd;
  ipc::mapping_handle_t get_mapping_handle() const {
    return ipc::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

size_t buffers_offset(size_t tasks) {
  constexpr size_t page = 4096;
  return (sizeof(SegmentHeader) + tasks * sizeof(TaskSlot) + page - 1) / page * page;
}

template <size_t Size>
void set_text(std::array<char, Size>& field, std::string_view text) {
  field[text.copy(field.data(), Size - 1)] = '\0';
}

template <typename Change>
void update(std::atomic<BarrierState>& state, Change change) {
  BarrierState seen = state.load();
  BarrierState next{};
  do {
    next = seen;
    change(next);
  } while (!state.compare_exchange_weak(seen, next));
}

}  // namespace

struct Segment::Mapping {
  ipc::mapped_region region;
};

Segment Segment::create(const std::vector<std::string>& tasks, size_t members) {
  ScopedFd memory(checked(memfd_create("derail", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory"));
  const size_t size = buffers_offset(tasks.size()) + members * 2 * buffer_bytes;
  checked(ftruncate(memory.get(), static_cast<off_t>(size)), "size shared memory");
  checked(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), "seal shared memory");
  Segment segment(std::move(memory));
  auto* header = new (segment.base_) SegmentHeader;
  segment.tasks_ = header->tasks = tasks.size();
  segment.members_ = header->members = members;
  for (size_t rank = 0; rank < tasks.size(); ++rank)
    set_text((new (&segment.slot(rank)) TaskSlot)->name, tasks[rank]);
  return segment;
}

Segment::Segment(ScopedFd descriptor) : descriptor_(std::move(descriptor)) {
  try {
    mapping_ = std::make_unique<Mapping>(
        Mapping{ipc::mapped_region(UnnamedMemory{descriptor_.get()}, ipc::read_write)});
  } catch (const ipc::interprocess_exception& error) {
    throw Error(fmt::format("cannot map shared memory: {}", error.what()));
  }
  base_ = static_cast<std::byte*>(mapping_->region.get_address());
  tasks_ = header().tasks;
  members_ = header().members;
}

Segment::Segment(Segment&&) noexcept = default;
Segment& Segment::operator=(Segment&&) noexcept = default;
Segment::~Segment() = default;

std::byte* Segment::buffer(size_t rank, uint32_t round) const {
  return base_ + buffers_offset(tasks_) + (2 * rank + round % 2) * buffer_bytes;
}

void Segment::sleep(uint32_t seen, std::optional<Duration> limit) const {
  const timespec timeout = to_timespec(limit.value_or(Duration::zero()));
  syscall(SYS_futex, &header().wakeups, FUTEX_WAIT, seen, limit ? &timeout : nullptr);
}

void Segment::wake_sleepers() const {
  if (header().sleepers.load() == 0) return;
  header().wakeups.fetch_add(1);
  syscall(SYS_futex, &header().wakeups, FUTEX_WAKE, INT_MAX);
}

void Segment::declare_gone(size_t rank, std::string_view fate) const {
  if (rank >= members_ || slot(rank).gone) return;
  set_text(slot(rank).fate, fate);
  slot(rank).gone = true;
  // Keep naming the first loss: those that follow are likely its fallout.
  if (!header().state.load().broken) header().last_lost = rank;
  update(header().state, [](BarrierState& state) {
    state.arrived = 0;
    state.broken = 1;
    ++state.losses;
  });
  wake_sleepers();
}

void Segment::declare_back(size_t rank) const {
  slot(rank).last_round = TaskSlot::no_round;
  if (!slot(rank).gone.exchange(false)) return;
  for (size_t other = 0; other < members_; ++other) {
    if (!slot(other).gone) continue;
    header().last_lost = other;
    return;
  }
  update(header().state, [](BarrierState& state) { state.broken = 0; });
}

}  // namespace derail
