#include "derail/checkpoint/compare/zip.h"

#include <minizip/unzip.h>

#include <array>

#include "derail/core/error.h"

namespace derail {
namespace {

constexpr size_t max_members = 1'000'000;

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

}  // namespace

std::map<std::string, ZipMember> list_zip(const Path& file) {
  const std::shared_ptr<void> zip = open_zip(file);
  std::map<std::string, ZipMember> members;
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    unz64_file_pos position{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK || members.size() == max_members ||
        unzGetFilePos64(zip.get(), &position) != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK) {
      throw Error("the zip file's directory is damaged");
    }
    members[name.data()] = {info.uncompressed_size, [file, position] { return open_member(file, position); }};
  }
  return members;
}

}  // namespace derail
