#include "derail/checkpoint/compare/zip.h"

#include <minizip/unzip.h>

#include <array>
#include <cstring>

#include "derail/core/error.h"

namespace derail {
namespace {

constexpr uint64_t most_inflation = 1032;  // The best that deflate can do.
// A member is listed, and then kept as an array with a shape and a reader.
constexpr size_t member_bytes = 5 * Allowance::entry_bytes;
constexpr size_t first_name_at = 30;

std::shared_ptr<void> open_zip(const Path& file) {
  unzFile zip = unzOpen64(file.c_str());
  if (zip == nullptr) throw Error("it is not a whole zip file");
  return {zip, unzClose};
}

Reader open_member(const Path& file, unz64_file_pos position) {
  const std::shared_ptr<void> zip = open_zip(file);
  if (unzGoToFilePos64(zip.get(), &position) != UNZ_OK || unzOpenCurrentFile(zip.get()) != UNZ_OK)
    throw Error("a member of the zip file is damaged");
  return [zip](size_t size) {
    std::string bytes(size, '\0');
    if (unzReadCurrentFile(zip.get(), bytes.data(), size) != std::ssize(bytes))
      throw Error("a member of the zip file is cut short");
    return bytes;
  };
}

// Some formats put several zip files one after another, and then only the last would be seen.
void check_starts_at_the_top(const Path& file, void* zip) {
  std::array<uint16_t, 2> lengths{};  // Of the first member's name and extra field.
  const std::string header = file_range(file, 0)()(first_name_at);
  std::memcpy(lengths.data(), &header[first_name_at - sizeof(lengths)], sizeof(lengths));
  for (int status = unzGoToFirstFile(zip); status == UNZ_OK; status = unzGoToNextFile(zip)) {
    if (unzOpenCurrentFile(zip) != UNZ_OK) throw Error("a member of the zip file is damaged");
    const uint64_t start = unzGetCurrentFileZStreamPos64(zip);
    unzCloseCurrentFile(zip);
    if (start == first_name_at + lengths[0] + lengths[1]) return;
  }
  throw ForeignFormat("it is more than one zip file");
}

}  // namespace

std::map<std::string, ZipMember> list_zip(const Path& file) {
  const std::shared_ptr<void> zip = open_zip(file);
  const auto shared_path = std::make_shared<const Path>(file);
  uint64_t unclaimed_bytes = std::filesystem::file_size(file);
  Allowance allowance;
  std::map<std::string, ZipMember> members;
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    unz64_file_pos position{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK || unzGetFilePos64(zip.get(), &position) != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK) {
      throw Error("the zip file's directory is damaged");
    }
    // Members that overlap can unpack to any amount.
    if (__builtin_sub_overflow(unclaimed_bytes, info.compressed_size, &unclaimed_bytes) ||
        info.uncompressed_size / most_inflation > info.compressed_size)
      throw Error("the zip file's members claim more than it can hold");
    allowance.spend(member_bytes + 2 * std::strlen(name.data()));
    members[name.data()] = {info.uncompressed_size,
                            [shared_path, position] { return open_member(*shared_path, position); }};
  }
  check_starts_at_the_top(file, zip.get());
  return members;
}

}  // namespace derail
