#include "derail/checkpoint/together.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

namespace derail {

void on_all_ranks(std::string_view what, const std::function<void()>& work) {
  Worker& worker = Worker::current();
  std::exception_ptr failure;
  try {
    work();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  std::vector<int32_t> failed(worker.world_size());
  failed.at(worker.rank()) = failure ? 1 : 0;
  worker.all_reduce(failed);
  if (failure) std::rethrow_exception(failure);
  if (const auto first = std::find(failed.begin(), failed.end(), 1); first != failed.end()) {
    throw Error(fmt::format("rank {} could not {}", first - failed.begin(), what));
  }
}

void on_chief(std::string_view what, const std::function<void()>& work) {
  on_all_ranks(what, [&] {
    if (Worker::current().is_chief()) work();
  });
}

int count_ranks(bool condition) {
  int32_t count = condition ? 1 : 0;
  Worker::current().all_reduce(std::span(&count, 1));
  return count;
}

}  // namespace derail
