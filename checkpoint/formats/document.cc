#include "derail/checkpoint/formats/document.h"

#include <algorithm>

#include "derail/checkpoint/formats/formats.h"

namespace derail::formats {
namespace {

class DiskFolder : public Siblings {
 public:
  DiskFolder(const Path& file, const ReadOptions& options)
      : folder_(std::filesystem::absolute(file).parent_path()), options_(options) {}

  std::optional<Bytes> find(const std::string& name) const override {
    std::error_code error;
    const bool is_below =
        Path(name).is_relative() && is_within(normalized(folder_ / name), normalized(folder_));
    if (!is_below || !std::filesystem::is_regular_file(folder_ / name, error) ||
        (options_.is_hidden && options_.is_hidden(name)))
      return std::nullopt;
    return Bytes::of_file(folder_ / name);
  }

  Path folder() const override { return folder_; }

 private:
  Path folder_;
  const ReadOptions& options_;
};

bool has_trait(const Path& path, Format::Trait trait) {
  const ReadOptions options;
  const DiskFolder folder(path, options);
  const Format* format = format_of({path.filename(), Bytes::of_file(path), &folder});
  return format != nullptr && format->trait == trait;
}

}  // namespace

Document read_document(const Path& path, const ReadOptions& options) {
  using enum Document::Problem;
  const DiskFolder folder(path, options);
  Document document;
  const File file{path.filename(), Bytes::of_file(path), &folder, &document.parts};
  try {
    const Format* format = format_of(file);
    if (format == nullptr) return {foreign, "it is in no format that derail reads"};
    ReadContext context(file.bytes.size(), options.pythons);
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

bool may_have_parts(const Path& path) { return has_trait(path, Format::Trait::has_parts); }
bool needs_unpacking(const Path& path) { return has_trait(path, Format::Trait::is_unpacked); }

}  // namespace derail::formats
