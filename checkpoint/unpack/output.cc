#include "derail/checkpoint/unpack/output.h"

#include <unistd.h>

#include <msgpack/pack.hpp>

#include "derail/core/descriptor.h"

namespace derail::formats {
namespace {

using Packer = msgpack::packer<Tree>;

constexpr size_t most_tree_bytes = size_t{256} << 20;

Tree describe(const Tree::Place& place, size_t fields) {
  Tree tree;
  tree.list(fields);
  place.is_in_input ? Packer(tree).pack_true() : Packer(tree).pack_false();
  return std::move(tree.natural(place.offset).natural(place.size));
}

}  // namespace

Tree& Tree::none() {
  Packer(*this).pack_nil();
  return *this;
}

Tree& Tree::integer(int64_t number) {
  Packer(*this).pack_int64(number);
  return *this;
}

Tree& Tree::natural(uint64_t number) {
  Packer(*this).pack_uint64(number);
  return *this;
}

Tree& Tree::real(double number) {
  Packer(*this).pack_double(number);
  return *this;
}

Tree& Tree::text(std::string_view text) {
  Packer(*this).pack_str(text.size()).pack_str_body(text.data(), text.size());
  return *this;
}

Tree& Tree::blob(std::string_view bytes) {
  Packer(*this).pack_bin(bytes.size()).pack_bin_body(bytes.data(), bytes.size());
  return *this;
}

Tree& Tree::extension(UnpackerExtension type, std::string_view data) {
  Packer(*this).pack_ext(data.size(), static_cast<int8_t>(type)).pack_ext_body(data.data(), data.size());
  return *this;
}

Tree& Tree::list(size_t items) {
  Packer(*this).pack_array(items);
  return *this;
}

Tree& Tree::map(size_t entries) {
  Packer(*this).pack_map(entries);
  return *this;
}

Tree& Tree::append(const Tree& other) {
  write(other.bytes_.data(), other.bytes_.size());
  return *this;
}

Tree& Tree::stored_blob(const Place& place) {
  return extension(UnpackerExtension::bytes, describe(place, 3).bytes());
}

Tree& Tree::stored_array(const Place& place, const Dtype& dtype, const Shape& shape) {
  Tree fields = describe(place, 6);
  fields.text(dtype.name).natural(dtype.width).list(shape.size());
  for (const int64_t length : shape) fields.integer(length);
  return extension(UnpackerExtension::bytes, fields.bytes());
}

void Tree::write(const char* data, size_t size) {
  if (size > most_tree_bytes - bytes_.size()) throw TooLarge("it would take more than 256 MiB of memory");
  bytes_.append(std::string_view(data, size));
}

void Output::write(std::string_view bytes) {
  if (bytes.size() > room()) throw TooLarge("it would unpack to more than 1100 times its size");
  write_all(STDOUT_FILENO, bytes, "a temporary file");
  size_ += bytes.size();
}

void Output::finish(const Tree& tree, uint64_t explained_bytes) {
  const uint64_t offset = size_;
  write(Tree().list(2).bytes());
  write(tree.bytes());
  write(Tree().natural(explained_bytes).bytes());
  write({reinterpret_cast<const char*>(&offset), sizeof(offset)});
}

}  // namespace derail::formats
