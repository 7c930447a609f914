// The standard output of derail-unpack, as formats/unpacker_protocol.h describes it.
#pragma once

#include "derail/checkpoint/formats/dtype.h"
#include "derail/checkpoint/formats/errors.h"
#include "derail/checkpoint/formats/unpacker_protocol.h"
#include "derail/checkpoint/tensor.h"

namespace derail::formats {

// A value, or several, in MessagePack.
class Tree {
 public:
  Tree& none();
  Tree& integer(int64_t number);
  Tree& natural(uint64_t number);
  Tree& real(double number);
  Tree& text(std::string_view text);
  Tree& blob(std::string_view bytes);
  Tree& extension(UnpackerExtension type, std::string_view data);
  Tree& list(size_t items);   // The items follow.
  Tree& map(size_t entries);  // The keys and values follow.
  Tree& append(const Tree& other);

  struct Place {
    bool is_in_input = false;
    uint64_t offset = 0;
    uint64_t size = 0;
  };
  Tree& stored_blob(const Place& place);
  Tree& stored_array(const Place& place, const Dtype& dtype, const Shape& shape);

  // Called by the packer. Throws TooLarge past what the reader would accept.
  void write(const char* data, size_t size);

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class Output {
 public:
  explicit Output(uint64_t limit) : limit_(limit) {}

  uint64_t size() const { return size_; }
  uint64_t room() const { return limit_ - size_; }
  Tree::Place since(uint64_t start) const { return {false, start, size_ - start}; }

  // Throws TooLarge past the limit.
  void write(std::string_view bytes);

  void finish(const Tree& tree, uint64_t explained_bytes);

 private:
  uint64_t limit_;
  uint64_t size_ = 0;
};

}  // namespace derail::formats
