#include "derail/checkpoint/formats/zip.h"

#include <algorithm>

#include "derail/checkpoint/formats/libzip.h"

namespace derail::formats {
namespace {

// The sizes of records, from PKWARE's APPNOTE.
constexpr uint64_t local_header_size = 30;
constexpr uint64_t end_record_size = 22;
constexpr uint64_t zip64_locator_size = 20;
constexpr uint64_t zip64_end_record_size = 56;
constexpr uint64_t longest_comment = 0xffff;
constexpr uint64_t has_descriptor_flag = 8;
constexpr uint64_t memory_per_directory_byte = 16;

[[noreturn]] void refuse_zip() { throw Damaged("it is not a whole zip file"); }

// Where the last zip file in some bytes lies.
struct Extent {
  uint64_t start = 0;
  uint64_t directory = 0;  // From the start.
  uint64_t end = 0;        // Without its comment.
};

Extent last_zip_in(const Bytes& bytes) {
  std::string tail = bytes.tail(end_record_size);
  if (!tail.starts_with("PK\5\6")) tail = bytes.tail(end_record_size + longest_comment);
  const size_t found =
      tail.size() < end_record_size ? std::string::npos : tail.rfind("PK\5\6", tail.size() - end_record_size);
  if (found == std::string::npos) refuse_zip();
  const uint64_t record = bytes.size() - tail.size() + found;
  const uint64_t zip64_size = zip64_locator_size + zip64_end_record_size;
  const bool is_zip64 = record >= zip64_size && bytes.from(record - zip64_locator_size).head(4) == "PK\6\7";
  const uint64_t directory_end = is_zip64 ? record - zip64_size : record;
  const uint64_t size =
      is_zip64 ? bytes.little_endian(directory_end + 40, 8) : bytes.little_endian(record + 12, 4);
  const uint64_t offset =
      is_zip64 ? bytes.little_endian(directory_end + 48, 8) : bytes.little_endian(record + 16, 4);
  if (size > directory_end || offset > directory_end - size) refuse_zip();
  return {directory_end - size - offset, offset, record + end_record_size};
}

class ZipFile : public std::enable_shared_from_this<ZipFile> {
 public:
  // The comment is not given to the library, so its length has to read as zero.
  explicit ZipFile(Bytes bytes) : bytes_(std::move(bytes)) {
    libzip().error_init(&error_);
    zip_source_t* source = libzip().source_function_create(&ZipFile::serve, this, nullptr);
    archive_ = source != nullptr ? libzip().open_from_source(source, ZIP_RDONLY, nullptr) : nullptr;
    if (archive_ != nullptr) return;
    libzip().source_free(source);
    fail();
  }
  ZipFile(const ZipFile&) = delete;
  ZipFile& operator=(const ZipFile&) = delete;
  ~ZipFile() { libzip().discard(archive_); }

  // The members must lie one after another, in the order of the directory, and end where it begins.
  Members list(uint64_t directory, ReadContext& context) {
    Members members;
    uint64_t position = 0;
    for (int64_t index = 0; index < libzip().get_num_entries(archive_, 0); ++index) {
      zip_stat_t member;
      if (libzip().stat_index(archive_, index, ZIP_FL_ENC_RAW, &member) < 0) fail();
      if (member.encryption_method != ZIP_EM_NONE) throw Unsupported("it is encrypted");
      if (member.size / 1100 > member.comp_size + 1000 && member.comp_method <= ZIP_CM_DEFLATE)
        throw Damaged("its members claim more than it can hold");
      const Bytes stored = take_member(member, position);
      if (member.comp_method != ZIP_CM_STORE) context.spend_unpacked(member.size);
      if (std::string_view(member.name).ends_with('/') && member.size == 0) continue;
      // Only the library checks a checksum. That is worth it for a pickle, not all of which ends up in a
      // value.
      const bool is_checked = member.crc != 0 && member.size < Bytes::piece_size &&
                              std::string_view(member.name).ends_with(".pkl");
      Bytes content = member.comp_method == ZIP_CM_STORE && !is_checked ? stored : inflated(member);
      if (!members.emplace(member.name, std::move(content)).second)
        throw Unsupported("it has two members of one name");
    }
    if (position > directory) refuse_zip();
    context.leave_unexplained("bytes between its members", bytes_.slice(position, directory - position));
    return members;
  }

 private:
  using OpenMember = std::shared_ptr<zip_file_t>;

  static zip_int64_t serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    auto& file = *static_cast<ZipFile*>(self);
    try {
      return file.serve(data, size, command);
    } catch (const Error&) {
      file.failure_ = std::current_exception();
      libzip().error_set(&file.error_, ZIP_ER_READ, EIO);
      return -1;
    }
  }

  zip_int64_t serve(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_ERROR:
        return libzip().error_to_data(&error_, data, size);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_READ:
        return read({static_cast<char*>(data), std::min(size, bytes_.size() - position_)});
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t place =
            libzip().source_seek_compute_offset(position_, bytes_.size(), data, size, &error_);
        if (place >= 0) position_ = place;
        return place >= 0 ? 0 : -1;
      }
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        status->size = bytes_.size();
        status->valid |= ZIP_STAT_SIZE;
        return sizeof(*status);
      }
      default:
        return 0;
    }
  }

  zip_int64_t read(std::span<char> out) {
    bytes_.read(position_, out);
    for (uint64_t at = std::max(position_, bytes_.size() - 2); at < position_ + out.size(); ++at)
      out[at - position_] = 0;
    position_ += out.size();
    return std::ssize(out);
  }

  [[noreturn]] void fail() const {
    if (failure_) std::rethrow_exception(failure_);
    refuse_zip();
  }

  OpenMember open(uint64_t index, zip_flags_t flags) {
    zip_file_t* member = libzip().fopen_index(archive_, index, flags);
    if (member != nullptr) return {member, libzip().fclose};
    if (libzip().error_code_zip(libzip().get_error(archive_)) == ZIP_ER_COMPNOTSUPP)
      throw Unsupported("it uses a compression that derail does not read");
    fail();
  }

  Bytes take_member(const zip_stat_t& member, uint64_t& position) {
    const Bytes header = bytes_.from(position);
    const uint64_t name_size = header.little_endian(26, 2);
    const uint64_t start = position + local_header_size + name_size + header.little_endian(28, 2);
    bool is_in_place =
        header.head(4) == "PK\3\4" && header.from(local_header_size).head(name_size) == member.name;
    if (char first = 0; is_in_place && member.comp_size > 0) {
      // The library does not tell where a member lies, but it has to read from there.
      if (libzip().fread(open(member.index, ZIP_FL_COMPRESSED).get(), &first, 1) != 1) fail();
      is_in_place = position_ == start + 1;
    }
    if (!is_in_place) throw Unsupported("its members do not lie one after another");
    if (member.comp_method == ZIP_CM_STORE && member.size != member.comp_size) refuse_zip();
    Bytes stored = bytes_.slice(start, member.comp_size);
    position = start + member.comp_size;
    if ((header.little_endian(6, 2) & has_descriptor_flag) != 0) position += descriptor_size(position);
    return stored;
  }

  // It may have a signature, and its sizes have 4 or 8 bytes each.
  uint64_t descriptor_size(uint64_t position) const {
    const std::string next = bytes_.from(position).head(28);
    const size_t narrow = next.starts_with("PK\7\10") ? 16 : 12;
    const std::string_view after = std::string_view(next).substr(std::min(narrow, next.size()), 4);
    return after == "PK\3\4" || after == "PK\1\2" ? narrow : narrow + 8;
  }

  Bytes inflated(const zip_stat_t& member) {
    open(member.index, 0);
    return Bytes::of_stream(
        [self = shared_from_this(), index = member.index, size = member.size]() -> Bytes::Stream {
          return [self, stream = self->open(index, 0), left = size](std::span<char> out) mutable {
            left -= out.size();
            char more = 0;  // The checksum is checked at the end.
            if (libzip().fread(stream.get(), out.data(), out.size()) != std::ssize(out) ||
                (left == 0 && libzip().fread(stream.get(), &more, 1) != 0))
              self->fail();
          };
        },
        member.size);
  }

  Bytes bytes_;
  uint64_t position_ = 0;
  zip_error_t error_{};
  std::exception_ptr failure_;
  zip_t* archive_ = nullptr;
};

}  // namespace

std::vector<Members> list_zips(const Bytes& bytes, ReadContext& context) {
  std::vector<Members> zips;
  for (Bytes rest = bytes; !rest.empty();) {
    const Extent extent = last_zip_in(rest);
    const Bytes after = rest.from(extent.end);
    if (after.head(4) == "PK\3\4" || after.size() < rest.little_endian(extent.end - 2, 2)) refuse_zip();
    context.leave_unexplained("a comment, or bytes after its directory", after);
    const uint64_t size = extent.end - extent.start;
    context.spend_memory(std::min<uint64_t>(size - extent.directory, UINT32_MAX) * memory_per_directory_byte);
    zips.push_back(
        std::make_shared<ZipFile>(rest.slice(extent.start, size))->list(extent.directory, context));
    rest = rest.slice(0, extent.start);
  }
  std::reverse(zips.begin(), zips.end());
  return zips;
}

}  // namespace derail::formats
