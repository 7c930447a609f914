// tar, and the compressions that libarchive reads.
#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <memory>

#include "derail/checkpoint/unpack/unpackers.h"
#include "derail/core/descriptor.h"

namespace derail::formats {
namespace {

constexpr size_t piece_bytes = size_t{1} << 18;

class Archive {
 public:
  explicit Archive(std::initializer_list<int (*)(archive*)> abilities)
      : archive_(archive_read_new(), archive_read_free) {
    for (const auto enable : abilities) enable(archive_.get());
    check(archive_read_open_fd(archive_.get(), STDIN_FILENO, piece_bytes));
  }

  // Null at the end.
  archive_entry* next() {
    archive_entry* entry = nullptr;
    return check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF ? nullptr : entry;
  }

  Tree::Place copy_member(Output& output) {
    const uint64_t start = output.size();
    std::string piece(piece_bytes, '\0');
    while (const int64_t size = check(archive_read_data(archive_.get(), piece.data(), piece.size())))
      output.write(std::string_view(piece).substr(0, size));
    return output.since(start);
  }

  uint64_t consumed() const { return archive_filter_bytes(archive_.get(), -1); }

 private:
  // A name that is not in the locale's encoding gives a warning, and is kept as it is.
  int64_t check(int64_t result) const {
    if (result >= 0 || (result == ARCHIVE_WARN && archive_errno(archive_.get()) == EILSEQ)) return result;
    const char* why = archive_error_string(archive_.get());
    if (why != nullptr && std::string_view(why).find("memory") != std::string_view::npos)
      throw Unsupported(why);
    throw Damaged(std::string("it is damaged: ") + (why != nullptr ? why : "it is cut short"));
  }

  std::unique_ptr<archive, decltype(&archive_read_free)> archive_;
};

std::string plain_name(const char* name) {
  return name != nullptr ? std::filesystem::path(name).lexically_normal().native() : "";
}

// Zeros fill a tar file up to its block size.
uint64_t end_of_zeros(uint64_t offset) {
  std::string piece(piece_bytes, '\0');
  while (const size_t size = read_at(STDIN_FILENO, piece, static_cast<off_t>(offset), "the standard input")) {
    const size_t other = std::string_view(piece).substr(0, size).find_first_not_of('\0');
    if (other != std::string_view::npos) return offset + other;
    offset += size;
  }
  return offset;
}

}  // namespace

void unpack_compressed(Output& output) {
  Archive archive({archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                   archive_read_support_filter_lz4, archive_read_support_filter_lzma,
                   archive_read_support_filter_zstd, archive_read_support_format_raw,
                   archive_read_support_format_empty});
  const Tree::Place place = archive.next() != nullptr ? archive.copy_member(output) : Tree::Place();
  output.finish(Tree().stored_blob(place), archive.consumed());
}

void unpack_tar(Output& output) {
  Archive archive({archive_read_support_format_tar});
  std::map<std::string, Tree> members;
  while (archive_entry* entry = archive.next()) {
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    const std::string name = plain_name(archive_entry_pathname(entry));
    if (members.contains(name)) throw Unsupported("it has two members of one name");
    Tree& member = members[name];
    if (const std::string other = plain_name(archive_entry_hardlink(entry));
        !other.empty() && members.contains(other)) {
      member = members.at(other);
    } else if (const char* target = archive_entry_symlink(entry)) {
      member.text(std::string("a link to ") + target);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      member.stored_blob(archive.copy_member(output));
    }
    if (member.bytes().empty()) member.extension(UnpackerExtension::unknown, "it is a special file");
  }
  Tree tree;
  tree.map(members.size());
  for (const auto& [name, member] : members) tree.text(name).append(member);
  output.finish(tree, end_of_zeros(archive.consumed()));
}

}  // namespace derail::formats
