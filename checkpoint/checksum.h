// XXH3 of a stream, with the widest vectors that the processor has. The result does not depend on that.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace derail {

class Checksum {
 public:
  Checksum();

  void add(std::string_view piece);
  uint64_t bytes() const { return bytes_; }
  uint64_t value() const;

 private:
  static void add_with_wide_vectors(void* state, const char* piece, size_t size);

  std::shared_ptr<void> state_;
  uint64_t bytes_ = 0;
};

}  // namespace derail
