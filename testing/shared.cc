#include "derail/testing/shared.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>

#include "derail/scenarios/host/host.h"
#include "derail/testing/calls.h"

namespace derail::testing::internal {
namespace {

struct Slot {
  std::atomic<uint64_t> value;
  std::atomic<uint32_t> changes;  // The futex.
};

// Slot 0 counts the others. They are never reused, and untouched pages take no memory.
constexpr size_t slot_count = size_t{1} << 22;

Slot& slot(size_t index) {
  static Slot* const slots = [] {
    void* memory =
        mmap(nullptr, slot_count * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED, shared_descriptor(), 0);
    if (memory == MAP_FAILED) throw_errno("map the shared values");
    return static_cast<Slot*>(memory);
  }();
  return slots[index];
}

}  // namespace

int shared_descriptor() {
  static const int descriptor = [] {
    if (is_task_process()) return hosted_descriptor;
    const int fd = checked(memfd_create("derail-shared", MFD_CLOEXEC), "make shared memory");
    checked(ftruncate(fd, slot_count * sizeof(Slot)), "size shared memory");
    return fd;
  }();
  return descriptor;
}

SharedWord::SharedWord(uint64_t initial) {
  // A task makes the program's globals again, in the same order. They are to be the test's.
  if (is_task_process() && !has_task_begun()) {
    static uint32_t globals = 0;
    index_ = ++globals;
    return;
  }
  index_ = ++slot(0).value;
  if (index_ >= slot_count) throw Error("there are too many shared values");
  slot(index_).value = initial;
}

uint64_t SharedWord::load() const { return slot(index_).value; }

uint64_t SharedWord::update(const std::function<uint64_t(uint64_t)>& change) const {
  Slot& own = slot(index_);
  uint64_t seen = own.value;
  uint64_t next = change(seen);
  while (!own.value.compare_exchange_weak(seen, next)) next = change(seen);
  ++own.changes;
  syscall(SYS_futex, &own.changes, FUTEX_WAKE, INT_MAX);
  return next;
}

void SharedWord::wait(const std::function<bool(uint64_t)>& is_reached, Timeout timeout) const {
  Slot& own = slot(index_);
  const Clock::time_point deadline = Clock::now() + timeout.value_or(forever);
  for (uint32_t changes = own.changes; !is_reached(own.value); changes = own.changes) {
    if (Clock::now() >= deadline) throw Error("timed out waiting for a shared value");
    const timespec wait = to_timespec(deadline - Clock::now());
    syscall(SYS_futex, &own.changes, FUTEX_WAIT, changes, &wait);
  }
}

}  // namespace derail::testing::internal
