#include "harness.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "derail/core/error.h"

namespace derail::fuzz {
namespace {

class ScratchFolder {
 public:
  ScratchFolder() {
    if (mkdtemp(name_.data()) == nullptr) throw_errno("make", name_);
  }
  ~ScratchFolder() { remove_tree(name_); }

  Path path() const { return name_; }

 private:
  std::string name_ = std::filesystem::temp_directory_path() / "derail-fuzz-XXXXXX";
};

}  // namespace

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s\n", promise);
  std::abort();
}

Path write_input(const Path& name, std::string_view bytes) {
  static const ScratchFolder folder;
  Path file = folder.path() / name;
  std::filesystem::create_directories(file.parent_path());
  std::filesystem::remove(file);  // ext4 sends a file to the disk when it is overwritten.
  write_file(file, bytes);
  return file;
}

bool is_safe_to_print(std::string_view text) {
  return std::none_of(text.begin(), text.end(), [](unsigned char character) {
    return (character < ' ' && character != '\t' && character != '\n') || character == 0x7F;
  });
}

}  // namespace derail::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  derail::fuzz::try_input({reinterpret_cast<const char*>(data), size});
  return 0;
}
