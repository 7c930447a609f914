#include "derail/worker/offered_state.h"

#include <fmt/core.h>

#include <cstring>

#include "derail/core/message.h"
#include "derail/core/ranges.h"

namespace derail {
namespace {

constexpr size_t most_bytes_at_steps = size_t{256} << 20;

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

OfferedState::OfferedState(const Path& folder, Attempt who, int rank)
    : watch_(read_state_watch(folder)), who_(std::move(who)), rank_(rank) {}

Path OfferedState::record_in(const Path& folder, int64_t step) const {
  return folder / fmt::format("offered.{}.{}", rank_, step);
}

void OfferedState::on_step(int64_t step) {
  last_step_ = step;
  if (bytes_recorded_ < most_bytes_at_steps || contains(watch_.at_steps, step)) record(step);
}

// A save in the background is announced when the state has moved on.
void OfferedState::on_saved(int64_t step) {
  if (step >= last_step_) record(step);
}

void OfferedState::record(int64_t step) {
  if (!watch_.records || buffers_.empty()) return;
  if (bytes_recorded_ == 0 && who_.number == 0)
    write_state_result(watch_.folder, {.who = who_, .rank = rank_, .step = 0});
  Values values;
  for (const auto& [name, bytes] : buffers_) values[name] = text_of(bytes);
  const std::string encoded = encode_message(values);
  bytes_recorded_ += encoded.size();
  const Path file = record_in(watch_.folder, step);
  write_file(file.native() + ".new", encoded);
  std::filesystem::rename(file.native() + ".new", file);
}

void OfferedState::put_back(const Values& values, StateCompared& result) const {
  for (const StateWatch::PutBack& wanted : watch_.put_back) {
    for (StatePart& part : result.parts) {
      if (wanted.attempt != who_.number || wanted.rank != rank_ || !contains(wanted.ids, part.id)) continue;
      const std::span<std::byte> buffer = buffers_.at(part.name);
      part.cannot_be_put_back = buffer.size() != values.at(part.name).size();
      if (!part.cannot_be_put_back) std::memcpy(buffer.data(), values.at(part.name).data(), buffer.size());
    }
  }
}

void OfferedState::on_resumed(int64_t step) {
  if (!watch_.records || buffers_.empty()) return;
  StateCompared result{.who = who_, .rank = rank_, .is_resume = true, .step = step};
  std::optional<std::string> stored = try_read_file(record_in(watch_.folder, step));
  for (auto folder = watch_.references.rbegin(); !stored && folder != watch_.references.rend(); ++folder)
    stored = try_read_file(record_in(*folder, step));
  const Values values = stored ? decode_message<Values>(*stored) : Values();
  result.has_full_record = result.can_put_back = stored.has_value();
  for (const auto& [name, bytes] : buffers_) {
    if (!values.contains(name)) continue;
    const bool is_equal = text_of(bytes) == values.at(name);
    result.parts.push_back({.id = name,
                            .name = name,
                            .is_equal = is_equal,
                            .must_be_equal = true,
                            .priority = is_equal ? std::nullopt : std::optional(0),
                            .fix = fmt::format("save {}, and restore it", name)});
  }
  put_back(values, result);
  write_state_result(watch_.folder, result);
}

}  // namespace derail
