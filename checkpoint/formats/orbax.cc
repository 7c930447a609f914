// Orbax. _METADATA describes the tree, and TensorStore keeps the arrays beside it. Only TensorStore reads its
// own database, so the job's Python does that, confined by derail-unpack.
#include <climits>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/unpacker.h"
#include "orbax_reader.h"

namespace derail::formats {
namespace {

namespace fs = std::filesystem;

// The arrays' files, and the notes on which process and device each shard came from.
bool is_storage(const Path& entry) {
  const std::string name = entry.filename();
  return name == "manifest.ocdbt" || name == "d" || name.starts_with("ocdbt.process_") ||
         name == "_sharding" || name == "array_metadatas" || is_present(entry / ".zarray") ||
         is_present(entry / "zarr.json");
}

Value read_arrays(const Path& folder, ReadContext& context) {
  std::vector<Path> pythons = context.pythons();
  pythons.insert(pythons.end(), {"python3", "python"});
  for (const Path& python : pythons) {
    Value arrays = run_unpacker({"python", python, read_orbax_source, folder}, {Bytes()}, context);
    if (!arrays.is("None")) return arrays;
  }
  throw Unsupported("Orbax's arrays are read with TensorStore, which the python3 on the PATH does not have");
}

}  // namespace

Value read_orbax(const File& file, ReadContext& context) {
  const Value metadata = parse_json_value(file.bytes.all(most_text_bytes), context);
  const Path folder = file.siblings != nullptr ? file.siblings->folder() : Path();
  if (folder.empty()) throw Unsupported("derail does not read Orbax's arrays within an archive");
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!is_storage(entry.path())) continue;
    file.parts->push_back(entry.path().filename());
    for (const Path& part : files_below(entry.path())) context.add_input(fs::file_size(part));
  }
  Value tree = metadata.at("tree_metadata");
  for (Entry& leaf : tree.entries) {
    for (Entry& description : leaf.value.entries) description.value.erase("write_shape");  // Of one shard.
    leaf.value = literal_value(fingerprint(leaf.value).value_or(""));
  }
  std::vector<Entry> entries = {{{Key::Kind::detail, "<tree>"}, std::move(tree)}};
  for (const Entry& entry : metadata.entries) {
    if (entry.key.text != "tree_metadata" && entry.key.text != "use_zarr3" && entry.key.text != "use_ocdbt")
      entries.push_back(entry);
  }
  try {
    entries.push_back({{Key::Kind::content}, read_arrays(folder, context)});
  } catch (const Unsupported& error) {
    // Its files have random names, so they must not be compared one by one in its place.
    entries.push_back({{Key::Kind::content}, unknown_value(error.what())});
  }
  return map_value(std::move(entries));
}

// One line, with the checkpoint's own path.
Value read_orbax_marker(const File& file, ReadContext&) {
  if (file.bytes.size() > 2 * size_t{PATH_MAX} || file.bytes.head(file.bytes.size()).find('\n') != std::string::npos)
    throw ForeignFormat("it is more than Orbax's marker");
  return literal_value("committed");
}

Value read_orbax_manifest(const File& file, ReadContext& context) {
  Value manifest = parse_json_value(file.bytes.all(most_text_bytes), context);
  for (const char* key : {"init_timestamp_nsecs", "commit_timestamp_nsecs", "performance_metrics"})
    manifest.erase(key);
  return manifest;
}

}  // namespace derail::formats
