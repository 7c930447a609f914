// What a reader is given: one file, the files beside it, and the limits that hold for all that is nested in
// it.
#pragma once

#include "derail/checkpoint/formats/value.h"

namespace derail::formats {

inline constexpr size_t most_levels = 200;

// The folder or the archive that a file lies in.
class Siblings {
 public:
  virtual ~Siblings() = default;

  virtual std::optional<Bytes> find(const std::string& name) const = 0;

  // Of the files and folders directly in it.
  virtual std::vector<std::string> names() const = 0;

  // Empty within an archive.
  virtual Path folder() const { return {}; }
};

struct File {
  std::string name;  // Without its folder. Empty if it has none.
  Bytes bytes;
  const Siblings* siblings = nullptr;
  std::vector<std::string>* parts = nullptr;  // Gets the names of the siblings whose values this file holds.

  bool has_sibling(const std::string& sibling) const {
    return siblings != nullptr && siblings->find(sibling);
  }

  std::vector<std::string> siblings_that(const std::function<bool(const std::string&)>& test) const;

  // Makes a sibling a part of this file. Throws Damaged if there is none of that name.
  Bytes take_part(const std::string& sibling) const;
};

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size = 0;
};

class ReadContext {
 public:
  static constexpr size_t value_bytes = 160;  // Of one entry in a tree, with some room for growth.

  ReadContext(uint64_t file_size, std::vector<Path> pythons);

  // These throw TooLarge once there is not that much left.
  void spend_memory(uint64_t bytes);
  void spend_unpacked(uint64_t bytes);

  // For a pickle's objects, which are freed once they have become values.
  void spend_scratch(uint64_t bytes);
  void refund_scratch(uint64_t bytes) { scratch_left_ += bytes; }
  uint64_t scratch_left() const { return scratch_left_; }

  // For values that were made only to be taken apart. The time that they took still counts.
  void refund_memory(uint64_t bytes) { memory_left_ += bytes; }
  uint64_t memory_left() const { return memory_left_; }
  uint64_t unpacked_left() const { return unpacked_left_; }

  // A part of the file has brought more bytes, which may unpack to more.
  void add_input(uint64_t bytes);

  // Throws TooLarge if walking the tree would take too much memory or time.
  void check_size(const Value& root) const;

  // Two files are equal only if their unexplained bytes are too.
  void leave_unexplained(std::string what, const Bytes& bytes);
  void leave_gaps_unexplained(const std::string& what, const Bytes& bytes, std::vector<ByteRange> explained);
  std::vector<Value>& unexplained() { return unexplained_; }

  const std::vector<Path>& pythons() const { return pythons_; }

  // Lives as long as a file within a file is being read.
  class Nested {
   public:
    explicit Nested(ReadContext& context);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --context_.nesting_; }

   private:
    ReadContext& context_;
  };

 private:
  uint64_t memory_left_;
  uint64_t scratch_left_;
  uint64_t work_left_;
  uint64_t unpacked_left_;
  uint64_t input_bytes_ = 0;
  int nesting_ = 0;
  std::vector<Value> unexplained_;
  std::vector<Path> pythons_;
};

}  // namespace derail::formats
