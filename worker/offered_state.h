// The buffers that a job has offered as its state. When derail asks for it (core/state_watch.h), they are
// recorded at saves, and a resume is compared with that record and can be given its values.
#pragma once

#include <map>
#include <span>

#include "derail/core/state_watch.h"

namespace derail {

class OfferedState {
 public:
  OfferedState(const Path& folder, Attempt who, int rank);

  void add(std::string_view name, std::span<std::byte> bytes) { buffers_[std::string(name)] = bytes; }
  void remove(std::string_view name) { buffers_.erase(std::string(name)); }

  // A rank need not announce saves, so steps are recorded too while that takes little room.
  void on_step(int64_t step);
  void on_saved(int64_t step);
  void on_resumed(int64_t step);

 private:
  using Values = std::map<std::string, std::string>;

  void record(int64_t step);
  Path record_in(const Path& folder, int64_t step) const;
  void put_back(const Values& values, StateCompared& result) const;

  StateWatch watch_;
  Attempt who_;
  int rank_;
  std::map<std::string, std::span<std::byte>> buffers_;
  size_t bytes_recorded_ = 0;
  int64_t last_step_ = 0;
};

}  // namespace derail
