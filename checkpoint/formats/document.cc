#include "derail/checkpoint/formats/document.h"

#include <algorithm>
#include <set>

#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {
namespace {

class DiskFolder : public Siblings {
 public:
  explicit DiskFolder(const Path& file) : folder_(std::filesystem::absolute(file).parent_path()) {}

  std::optional<Bytes> find(const std::string& name) const override {
    std::error_code error;
    const bool is_below =
        Path(name).is_relative() && is_within(normalized(folder_ / name), normalized(folder_));
    if (!is_below || !std::filesystem::is_regular_file(folder_ / name, error)) return std::nullopt;
    return Bytes::of_file(folder_ / name);
  }

  std::vector<std::string> names() const override {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_))
      names.insert(entry.path().filename());
    return {names.begin(), names.end()};
  }

  Path folder() const override { return folder_; }

 private:
  Path folder_;
};

}  // namespace

Document read_document(const Path& path, const std::vector<Path>& pythons) {
  using enum Document::Problem;
  const DiskFolder folder(path);
  Document document;
  const File file{path.filename(), Bytes::of_file(path), &folder, &document.parts};
  try {
    const Format* format = format_of(file);
    if (format == nullptr) return {foreign, "it is in no format that derail reads"};
    ReadContext context(file.bytes.size(), pythons);
    document.root = format->read(file, context);
    context.check_size(document.root);
    document.unexplained = std::move(context.unexplained());
    document.is_table = format->trait == Format::Trait::is_table;
  } catch (const ForeignFormat& error) {
    return {foreign, error.what()};
  } catch (const Damaged& error) {
    return {damaged, error.what()};
  } catch (const Unsupported& error) {
    return {unsupported, error.what()};
  } catch (const TooLarge& error) {
    return {too_large, error.what()};
  }
  std::sort(document.parts.begin(), document.parts.end());
  document.parts.erase(std::unique(document.parts.begin(), document.parts.end()), document.parts.end());
  return document;
}

std::optional<std::vector<std::string>> list_parts(const Path& path) {
  const DiskFolder folder(path);
  const File file{path.filename(), Bytes::of_file(path), &folder};
  const Format* format = format_of(file);
  return format != nullptr && format->list_parts != nullptr ? std::optional(format->list_parts(file))
                                                            : std::nullopt;
}

bool needs_unpacking(const Path& path) {
  const Format* format = format_of({path.filename(), Bytes::of_file(path)});
  return format != nullptr && format->trait == Format::Trait::is_unpacked;
}

}  // namespace derail::formats
