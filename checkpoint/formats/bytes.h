// A range of bytes that is read on demand, from a file, from memory or from a decompressor.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail::formats {

// Not safe to share between threads.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Fills all of `out`, or throws.
  virtual void read(uint64_t offset, std::span<char> out) = 0;

  virtual std::shared_ptr<const char> map(uint64_t offset, uint64_t size);

  // Closes what a later read can open again. A checkpoint can have more files than a process may open.
  virtual void release() {}

  // Of a file that holds exactly these bytes, or -1.
  virtual int descriptor() { return -1; }
};

class Bytes {
 public:
  static constexpr uint64_t piece_size = uint64_t{1} << 18;

  Bytes() = default;
  Bytes(std::shared_ptr<ByteSource> source, uint64_t size)
      : source_(std::move(source)), size_(size), source_size_(size) {}

  static Bytes of_file(const Path& path);
  static Bytes of_file(ScopedFd file);
  static Bytes of_string(std::string bytes);

  // Fills the span with the next bytes, or throws.
  using Stream = std::function<void(std::span<char>)>;
  // If it is read out of order again and again, it is copied to a temporary file.
  static Bytes of_stream(std::function<Stream()> open, uint64_t size);

  uint64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // These throw Damaged if the range goes past the end.
  Bytes slice(uint64_t offset, uint64_t size) const;
  Bytes from(uint64_t offset) const;
  void read(uint64_t offset, std::span<char> out) const;
  uint64_t little_endian(uint64_t offset, size_t width) const;

  // Shorter if there are not that many.
  std::string head(uint64_t count) const;
  std::string tail(uint64_t count) const;

  // Throws TooLarge if there are more.
  std::string all(uint64_t limit) const;

  // All of it at one address. Files are mapped, so only the pages that are touched take memory.
  std::shared_ptr<const char> map() const;

  // A file that holds exactly these bytes, which is a temporary copy if need be.
  ScopedFd as_file() const;

  void release() const;

 private:
  std::shared_ptr<ByteSource> source_;
  uint64_t offset_ = 0;
  uint64_t size_ = 0;
  uint64_t source_size_ = 0;
};

// Nothing if the two are equal.
std::optional<uint64_t> first_difference(const Bytes& left, const Bytes& right);

// It has no name, so it is gone once it is closed.
ScopedFd temporary_file();

}  // namespace derail::formats
