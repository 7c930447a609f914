#include "derail/checkpoint/formats/bytes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "derail/checkpoint/formats/errors.h"

namespace derail::formats {
namespace {

constexpr uint64_t most_copied_to_memory = uint64_t{1} << 20;

ScopedFd copy_to_file(uint64_t size, const Bytes::Stream& next) {
  ScopedFd file = temporary_file();
  std::string piece;
  for (uint64_t done = 0; done < size; done += piece.size()) {
    piece.resize(std::min(Bytes::piece_size, size - done));
    next(piece);
    write_all(file.get(), piece, "a temporary file");
  }
  return file;
}

Bytes::Stream stream_of(ByteSource& source, uint64_t offset) {
  return [&source, offset](std::span<char> out) mutable {
    source.read(offset, out);
    offset += out.size();
  };
}

class FileSource : public ByteSource {
 public:
  explicit FileSource(Path path) : path_(std::move(path)) {}
  explicit FileSource(ScopedFd file) : file_(std::move(file)) {}

  void read(uint64_t offset, std::span<char> out) override {
    if (read_at(descriptor(), out, static_cast<off_t>(offset), path_.native()) != out.size())
      throw Damaged("it is cut short");
  }

  std::shared_ptr<const char> map(uint64_t offset, uint64_t size) override {
    const uint64_t lead = offset % sysconf(_SC_PAGESIZE);
    void* start =
        mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor(), static_cast<off_t>(offset - lead));
    if (start == MAP_FAILED) throw_errno("map", path_.native());
    return {static_cast<const char*>(start) + lead, [=](const char*) { munmap(start, lead + size); }};
  }

  void release() override {
    if (!path_.empty()) file_.reset();
  }

  int descriptor() override {
    if (!file_) file_ = open_file(path_, O_RDONLY);
    return file_.get();
  }

 private:
  Path path_;
  ScopedFd file_;
};

class StringSource : public ByteSource {
 public:
  explicit StringSource(std::string bytes) : bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

  void read(uint64_t offset, std::span<char> out) override { bytes_->copy(out.data(), out.size(), offset); }
  std::shared_ptr<const char> map(uint64_t offset, uint64_t) override {
    return {bytes_, bytes_->data() + offset};
  }

 private:
  std::shared_ptr<const std::string> bytes_;
};

class StreamSource : public ByteSource {
 public:
  StreamSource(std::function<Bytes::Stream()> open, uint64_t size) : open_(std::move(open)), size_(size) {}

  void read(uint64_t offset, std::span<char> out) override {
    if (offset < position_) release();
    skipped_ += offset - position_;
    if (!copy_ && skipped_ > size_ + Bytes::piece_size) copy_.emplace(copy_to_file(size_, open_()));
    if (copy_) return copy_->read(offset, out);
    if (!stream_) stream_ = open_();
    for (std::string piece; position_ < offset; position_ += piece.size()) {
      piece.resize(std::min(Bytes::piece_size, offset - position_));
      stream_(piece);
    }
    stream_(out);
    position_ += out.size();
  }

  // Each field of a record maps all of it.
  std::shared_ptr<const char> map(uint64_t offset, uint64_t size) override {
    if (!copy_ && size > most_copied_to_memory) copy_.emplace(copy_to_file(size_, open_()));
    return copy_ ? copy_->map(offset, size) : ByteSource::map(offset, size);
  }

  void release() override {
    stream_ = nullptr;
    position_ = 0;
  }

 private:
  std::function<Bytes::Stream()> open_;
  uint64_t size_;
  Bytes::Stream stream_;
  uint64_t position_ = 0;
  uint64_t skipped_ = 0;
  std::optional<FileSource> copy_;
};

}  // namespace

std::shared_ptr<const char> ByteSource::map(uint64_t offset, uint64_t size) {
  if (size > most_copied_to_memory)
    return FileSource(copy_to_file(size, stream_of(*this, offset))).map(0, size);
  std::string bytes(size, '\0');
  read(offset, bytes);
  return StringSource(std::move(bytes)).map(0, size);
}

Bytes Bytes::of_file(const Path& path) {
  struct stat status {};
  checked(stat(path.c_str(), &status), "read", path.native());
  return {std::make_shared<FileSource>(path), static_cast<uint64_t>(status.st_size)};
}

Bytes Bytes::of_file(ScopedFd file) {
  const auto size =
      static_cast<uint64_t>(checked(lseek(file.get(), 0, SEEK_END), "read", "a temporary file"));
  return {std::make_shared<FileSource>(std::move(file)), size};
}

Bytes Bytes::of_string(std::string bytes) {
  const uint64_t size = bytes.size();
  return {std::make_shared<StringSource>(std::move(bytes)), size};
}

Bytes Bytes::of_stream(std::function<Stream()> open, uint64_t size) {
  return {std::make_shared<StreamSource>(std::move(open), size), size};
}

Bytes Bytes::slice(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) throw Damaged("it is cut short");
  Bytes part = *this;
  part.offset_ += offset;
  part.size_ = size;
  return part;
}

Bytes Bytes::from(uint64_t offset) const { return slice(offset, size_ - std::min(offset, size_)); }

void Bytes::read(uint64_t offset, std::span<char> out) const {
  if (offset > size_ || out.size() > size_ - offset) throw Damaged("it is cut short");
  if (!out.empty()) source_->read(offset_ + offset, out);
}

uint64_t Bytes::little_endian(uint64_t offset, size_t width) const {
  uint64_t number = 0;
  read(offset, {reinterpret_cast<char*>(&number), width});
  return number;
}

std::string Bytes::head(uint64_t count) const {
  std::string bytes(std::min(count, size_), '\0');
  read(0, bytes);
  return bytes;
}

std::string Bytes::tail(uint64_t count) const { return from(size_ - std::min(count, size_)).head(count); }

std::string Bytes::all(uint64_t limit) const {
  if (size_ > limit) throw TooLarge(fmt::format("it is larger than {} bytes", limit));
  return head(size_);
}

std::shared_ptr<const char> Bytes::map() const {
  return empty() ? std::make_shared<const char>() : source_->map(offset_, size_);
}

ScopedFd Bytes::as_file() const {
  if (empty()) return temporary_file();
  if (size_ == source_size_ && source_->descriptor() >= 0)
    return ScopedFd(checked(fcntl(source_->descriptor(), F_DUPFD_CLOEXEC, 0), "copy a file descriptor"));
  return copy_to_file(size_, stream_of(*source_, offset_));
}

void Bytes::release() const {
  if (source_) source_->release();
}

std::optional<uint64_t> first_difference(const Bytes& left, const Bytes& right) {
  const uint64_t size = std::min(left.size(), right.size());
  std::optional<uint64_t> found = left.size() == right.size() ? std::nullopt : std::optional(size);
  std::string wanted;
  std::string other;
  for (uint64_t offset = 0; offset < size; offset += wanted.size()) {
    wanted.resize(std::min(Bytes::piece_size, size - offset));
    other.resize(wanted.size());
    left.read(offset, wanted);
    right.read(offset, other);
    if (wanted == other) continue;
    found = offset + (std::mismatch(wanted.begin(), wanted.end(), other.begin()).first - wanted.begin());
    break;
  }
  left.release();
  right.release();
  return found;
}

ScopedFd temporary_file() {
  std::string name = std::filesystem::temp_directory_path() / "derail-XXXXXX";
  ScopedFd file(checked(mkostemp(name.data(), O_CLOEXEC), "create", name));
  unlink(name.c_str());
  return file;
}

}  // namespace derail::formats
