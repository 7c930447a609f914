// Orbax. _METADATA describes the tree, and TensorStore keeps the arrays beside it. Only TensorStore reads its
// own database, so the job's Python does that, confined by derail-unpack.
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <list>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/unpacker.h"
#include "orbax_reader.h"

namespace derail::formats {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t most_remembered_bytes = uint64_t{8} << 20;

bool holds_an_array(const File& file, const std::string& name) {
  if (file.has_sibling(name + "/.zarray") || file.has_sibling(name + "/zarr.json")) return true;
  // A key with a slash makes a deeper folder.
  const Path folder = file.siblings->folder();
  const std::vector<Path> files = folder.empty() ? std::vector<Path>() : files_below(folder / name);
  return std::any_of(files.begin(), files.end(), [](const Path& one) {
    return one.filename() == ".zarray" || one.filename() == "zarr.json";
  });
}

// Beside each shard's shape, these files say which arrays are PRNG keys, and of what kind.
Value read_array_notes(const Path& folder, ReadContext& context) {
  std::map<std::string, Value> notes;
  for (const Path& path : files_below(folder / "array_metadatas")) {
    const Value process = parse_json_value(Bytes::of_file(path).all(most_text_bytes), context);
    for (const Entry& entry : process.at("array_metadatas").entries) {
      const Value& array = entry.value.at("array_metadata");
      if (const Value* more = array.find("ext_metadata"); more != nullptr && !more->entries.empty())
        notes.emplace(array.at("param_name").as_text(), *more);
    }
  }
  std::vector<Entry> entries;
  entries.reserve(notes.size());
  for (const auto& [name, note] : notes) entries.push_back({{Key::Kind::text, name}, note});
  return map_value(std::move(entries));
}

Value read_arrays(const Path& folder, ReadContext& context) {
  std::vector<Path> pythons = context.pythons();
  pythons.insert(pythons.end(), {"python3", "python"});
  std::string why = "Orbax's arrays are read with TensorStore, which the python3 on the PATH does not have";
  for (const Path& python : pythons) {
    try {
      Value arrays = run_unpacker({"python", python, read_orbax_source, folder}, {Bytes()}, context);
      if (!arrays.is("None")) return arrays;
    } catch (const Unsupported& error) {
      why = python.native() + " could not read it: " + error.what();
    }
  }
  return unknown_value(why);
}

// Starting a Python takes far longer than reading, and every trial is compared with the same baseline.
Value read_arrays_once(const Path& folder, ReadContext& context) {
  constexpr size_t most_remembered = 16;
  thread_local std::list<std::pair<std::string, Value>> remembered;
  std::string identity;
  for (const Path& file : files_below(folder)) {
    struct stat status {};
    checked(stat(file.c_str(), &status), "read", file.native());
    identity += fmt::format("{} {} {} {}.{}\n", file.native(), status.st_ino, status.st_size,
                            status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  for (const auto& [known, arrays] : remembered) {
    if (known == identity) return arrays;
  }
  Value arrays = read_arrays(folder, context);
  uint64_t bytes = 0;
  for (const Entry& entry : arrays.entries) bytes += entry.value.array ? entry.value.array->bytes.size() : 0;
  if (arrays.kind != Value::Kind::map || bytes > most_remembered_bytes) return arrays;
  // Not in their temporary file, since a trial's fork inherits this list and closes its file descriptors.
  for (Entry& entry : arrays.entries) {
    if (!entry.value.array) continue;
    Array array = *entry.value.array;
    array.bytes = Bytes::of_string(array.bytes.all(most_remembered_bytes));
    entry.value.array = std::make_shared<const Array>(std::move(array));
  }
  remembered.emplace_front(identity, arrays);
  if (remembered.size() > most_remembered) remembered.pop_back();
  return arrays;
}

}  // namespace

// The arrays' files, and the notes on which process and device each shard came from.
std::vector<std::string> list_orbax_parts(const File& file) {
  return file.siblings_that([&](const std::string& name) {
    return name == "manifest.ocdbt" || name == "d" || name.starts_with("ocdbt.process_") ||
           name == "_sharding" || name == "array_metadatas" || holds_an_array(file, name);
  });
}

Value read_orbax(const File& file, ReadContext& context) {
  const Value metadata = parse_json_value(file.bytes.all(most_text_bytes), context);
  const Path folder = file.siblings != nullptr ? file.siblings->folder() : Path();
  if (folder.empty()) throw Unsupported("derail does not read Orbax's arrays within an archive");
  *file.parts = list_orbax_parts(file);
  for (const std::string& name : *file.parts) {
    for (const Path& part : files_below(folder / name)) context.add_input(fs::file_size(part));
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
  if (file.has_sibling("_sharding"))
    parse_json_value(file.take_part("_sharding").all(most_text_bytes), context);
  entries.push_back({{Key::Kind::detail, "<arrays>"}, read_array_notes(folder, context)});
  entries.push_back({{Key::Kind::content}, read_arrays_once(folder, context)});
  return map_value(std::move(entries));
}

// One line, with the checkpoint's own path.
Value read_orbax_marker(const File& file, ReadContext&) {
  if (file.bytes.size() > 2 * size_t{PATH_MAX} ||
      file.bytes.head(file.bytes.size()).find('\n') != std::string::npos)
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
