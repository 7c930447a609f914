#include "derail/supervisor/intercept/recorded_entropy.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "derail/checkpoint/storage/disk_state.h"

namespace derail {
namespace {

constexpr size_t bytes_per_open = size_t{1} << 20;
constexpr size_t largest_request = size_t{32} << 20;  // As the kernel, which returns fewer bytes beyond that.

Path stand_in_for(pid_t thread, const Path& folder) { return folder / fmt::format("urandom-{}", thread); }

}  // namespace

RecordedEntropy::RecordedEntropy(uint64_t seed, Path folder, const Tracer& tracer, TaskHooks hooks)
    : seed_(seed),
      folder_(std::move(folder)),
      tracer_(tracer),
      hooks_(std::move(hooks)),
      filter_(trap_rules(for_entropy)) {}

std::string RecordedEntropy::next_bytes(pid_t thread, size_t size) {
  const uint64_t asker =
      digest_of(fmt::format("{} {} {} {}", hooks_.task_of(tracer_.tree_of(thread)).info.name,
                            tracer_.lineage_of(thread), tracer_.process_of(thread) == thread, size),
                seed_);
  std::mt19937_64 generator(digest_of(std::to_string(requests_[asker]++), asker));
  std::vector<uint64_t> words((size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  std::ranges::generate(words, std::ref(generator));
  return {reinterpret_cast<const char*>(words.data()), size};
}

std::optional<Tracer::Next> RecordedEntropy::on_call(const DecodedCall& call) {
  const ProcessTreeId tree = tracer_.tree_of(call.thread);
  if (tree == Tracer::no_tree || hooks_.task_of(tree).who.number > 0) return std::nullopt;
  const bool opens_device =
      call.is_plain_read() && (call.path.text() == "/dev/urandom" || call.path.text() == "/dev/random");
  auto registers = opens_device || call.kind == CallKind::random ? Registers::of(call.thread) : std::nullopt;
  if (!registers) return std::nullopt;
  if (!opens_device) {
    const std::string bytes = next_bytes(call.thread, std::min(call.length, largest_request));
    if (!write_memory(call.thread, call.address, bytes.data(), bytes.size())) return std::nullopt;
    registers->skip_call(std::ssize(bytes));
    registers->store(call.thread);
    return Tracer::Next::proceed;
  }
  const std::string file = stand_in_for(call.thread, folder_);
  const uint64_t address = registers->free_stack(file.size() + 1);
  if (!write_memory(call.thread, address, file.c_str(), file.size() + 1)) return std::nullopt;
  write_file(file, next_bytes(call.thread, bytes_per_open));
  SystemCall changed = redirected_[call.thread] = call.raw;
  changed.arguments.at(call.path_argument) = address;
  registers->set_arguments(changed);
  registers->store(call.thread);
  return Tracer::Next::await_result;
}

void RecordedEntropy::on_result(pid_t thread) {
  const auto original = redirected_.extract(thread);
  if (!original) return;
  remove_tree(stand_in_for(thread, folder_));
  if (std::optional<Registers> registers = Registers::of(thread)) {
    registers->set_arguments(original.mapped());
    registers->store(thread);
  }
}

}  // namespace derail
