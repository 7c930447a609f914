#include "derail/checkpoint/formats/formats.h"

#include <algorithm>
#include <array>
#include <set>

#include "derail/core/text.h"

namespace derail::formats {
namespace {

using namespace std::string_view_literals;
using Head = std::string_view;
using enum Format::Trait;

constexpr size_t head_size = 512;

bool is_named(const File& file, std::string_view ending) { return lowercase(file.name).ends_with(ending); }

bool has_at(Head head, size_t offset, std::string_view signature) {
  return head.substr(std::min(offset, head.size())).starts_with(signature);
}

bool is_pickle(Head head) { return head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5; }
bool is_zip(Head head) { return head.starts_with("PK\x03\x04"); }
bool is_npy(Head head) { return head.starts_with("\x93NUMPY"); }
bool is_sqlite(Head head) { return head.starts_with("SQLite format 3\0"sv); }

// Protocols 0 and 1 have no signature.
bool may_be_old_pickle(const File& file, Head head) {
  return head.find_first_of("(]}c") == 0 && file.bytes.tail(1) == ".";
}

bool may_be_json(Head head) {
  const size_t start = head.find_first_not_of(" \t\r\n");
  return start != Head::npos && (head[start] == '{' || head[start] == '[');
}

bool may_be_safetensors(const File& file, Head head) {
  return has_at(head, 8, "{\"") && file.bytes.little_endian(0, 8) <= file.bytes.size() - 8;
}

// A map whose first key is text.
bool may_be_msgpack(Head head) {
  const auto byte = [&](size_t at) { return at < head.size() ? static_cast<unsigned char>(head[at]) : 0; };
  const size_t key = byte(0) == 0xde ? 3 : byte(0) == 0xdf ? 5 : byte(0) > 0x80 && byte(0) <= 0x8f ? 1 : 0;
  return key > 0 && ((byte(key) >= 0xa0 && byte(key) <= 0xbf) || byte(key) == 0xd9);
}

bool is_deflated(Head head) {
  return head.starts_with("\x1f\x8b\x08") ||
         (head.size() > 1 && head[0] == 'x' && "\x01\x5e\x9c\xda"sv.find(head[1]) != Head::npos);
}

bool is_compressed(Head head) {
  return (head.starts_with("BZh") && has_at(head, 4, "1AY&SY")) || head.starts_with("\xfd\x37zXZ\0"sv) ||
         head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("\x04\x22\x4d\x18") ||
         head.starts_with("\x50\x2a\x4d\x18") ||
         (head.starts_with("\x5d\0\0"sv) && has_at(head, 5, "\xff\xff\xff\xff\xff\xff\xff\xff"));
}

// The first row that matches is taken. A name counts only where the format has no signature, or where the
// library itself finds the file by its name.
const std::array formats = std::to_array<Format>({
    {[](const File& file, Head head) {
       return is_pickle(head) && file.name.ends_with(".metadata") &&
              head.find("torch.distributed.checkpoint.metadata") != Head::npos;
     },
     read_dcp, none, list_dcp_parts},
    {[](const File& file, Head) {
       return file.name.ends_with(".index") && file.bytes.tail(8) == "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
     },
     read_tensorflow_bundle, none, list_tensorflow_parts},
    {[](const File& file, Head head) {
       return file.name.ends_with(".index.json") && head.find("\"weight_map\"") != Head::npos;
     },
     read_shard_index, none, list_indexed_shards},
    {[](const File& file, Head head) {
       return file.name == "_METADATA" && head.find("\"tree_metadata\"") != Head::npos;
     },
     read_orbax, none, list_orbax_parts},
    {[](const File& file, Head head) {
       return is_sqlite(head) &&
              (file.has_sibling(file.name + "-wal") || file.has_sibling(file.name + "-journal"));
     },
     read_sqlite, none, list_sqlite_parts},
    {[](const File&, Head head) { return is_sqlite(head); }, read_sqlite, is_unpacked},
    {[](const File&, Head head) {
       return has_at(head, 257, "ustar\0"sv) || has_at(head, 257, "ustar  \0"sv);
     },
     read_tar, is_unpacked},
    {may_be_safetensors, read_safetensors},
    {[](const File&, Head head) { return is_zip(head); }, read_zips},
    {[](const File&, Head head) { return is_npy(head); }, read_npy},
    {[](const File&, Head head) { return head.starts_with("\x89HDF\r\n"); }, read_hdf5, is_unpacked},
    {[](const File& file, Head) { return is_named(file, ".safetensors"); }, read_safetensors},
    {[](const File&, Head head) { return is_pickle(head); }, read_pickles},
    {[](const File&, Head head) { return is_deflated(head); }, read_deflated, is_unpacked},
    {[](const File&, Head head) { return is_compressed(head); }, read_compressed, is_unpacked},
    {[](const File&, Head head) { return head.starts_with("model_checkpoint_path: \""); },
     read_tensorflow_state},
    {[](const File& file, Head) { return file.name == "fingerprint.pb"; }, read_tensorflow_fingerprint},
    {[](const File& file, Head) { return file.name == "saved_model.pb"; }, read_tensorflow_graph},
    {[](const File& file, Head) { return file.name == "_CHECKPOINT_METADATA"; }, read_orbax_manifest},
    {[](const File&, Head head) { return head.starts_with("Checkpoint commit was successful to "); },
     read_orbax_marker},
    {[](const File& file, Head) {
       return (file.name == "config.json" || file.name == "metadata.json") && is_beside_keras_metadata(file);
     },
     read_keras_json},
    {[](const File& file, Head) { return is_named(file, ".yaml") || is_named(file, ".yml"); }, read_yaml},
    {[](const File& file, Head) { return is_named(file, ".csv") || is_named(file, ".tsv"); }, read_csv,
     is_table},
    {[](const File& file, Head head) {
       return is_named(file, ".jsonl") || (may_be_json(head) && has_json_lines(file.bytes));
     },
     read_json_lines, is_table},
    {[](const File& file, Head head) { return is_named(file, ".json") || may_be_json(head); }, read_json},
    {[](const File&, Head head) { return may_be_msgpack(head); }, read_msgpack},
    {may_be_old_pickle, read_pickles},
    {[](const File& file, Head) { return start_of_hdf5(file.bytes).has_value(); }, read_hdf5, is_unpacked},
});

class ArchiveFolder : public Siblings {
 public:
  ArchiveFolder(const Members& members, std::string prefix) : members_(members), prefix_(std::move(prefix)) {}

  std::optional<Bytes> find(const std::string& name) const override {
    const auto found = members_.find(prefix_ + name);
    return found == members_.end() ? std::nullopt : std::optional(found->second);
  }

  std::vector<std::string> names() const override {
    std::set<std::string> names;
    for (auto member = members_.lower_bound(prefix_);
         member != members_.end() && member->first.starts_with(prefix_); ++member)
      names.insert(
          member->first.substr(prefix_.size(), member->first.find('/', prefix_.size()) - prefix_.size()));
    return {names.begin(), names.end()};
  }

 private:
  const Members& members_;
  std::string prefix_;
};

}  // namespace

const Format* format_of(const File& file) {
  const std::string head = file.bytes.head(head_size);
  const auto found = std::find_if(formats.begin(), formats.end(),
                                  [&](const Format& format) { return format.matches(file, head); });
  file.bytes.release();
  return found == formats.end() ? nullptr : &*found;
}

Value read_nested(const File& file, ReadContext& context) {
  const ReadContext::Nested nested(context);
  context.spend_memory(2 * ReadContext::value_bytes);
  const Format* format = format_of(file);
  const size_t unexplained = context.unexplained().size();
  Value value = blob_value(file.bytes);
  const auto forget = [&] {
    context.unexplained().resize(unexplained);
    if (file.parts != nullptr) file.parts->clear();
  };
  try {
    if (format != nullptr) value = format->read(file, context);
  } catch (const ForeignFormat&) {
    forget();
  } catch (const Damaged&) {
    forget();
  } catch (const Unsupported& error) {
    forget();
    const bool has_parts = format != nullptr && format->list_parts != nullptr && file.parts != nullptr;
    if (has_parts) *file.parts = format->list_parts(file);
    value = unknown_value(error.what(), has_parts ? std::nullopt : std::optional(file.bytes));
  }
  file.bytes.release();
  return value;
}

Value read_embedded(const Bytes& bytes, ReadContext& context) {
  const std::string head = bytes.head(8);
  const bool is_serialized =
      is_zip(head) || is_npy(head) || is_pickle(head) || head.starts_with("\x1f\x8b\x08");
  return is_serialized ? read_nested({"", bytes}, context) : blob_value(bytes);
}

void read_embedded_blobs(Value& tree, ReadContext& context) {
  if (tree.kind == Value::Kind::blob) {
    Value content = read_embedded(tree.as_bytes(), context);
    tree = content.kind == Value::Kind::blob ? std::move(content) : wrapped(std::move(content));
    return;
  }
  for (Entry& entry : tree.entries) read_embedded_blobs(entry.value, context);
}

Value or_foreign(const std::function<Value()>& read) {
  try {
    return read();
  } catch (const SystemError&) {
    throw;
  } catch (const Error& error) {
    throw ForeignFormat(error.what());
  }
}

std::vector<Entry> read_members(const Members& members, ReadContext& context) {
  std::vector<Entry> entries;
  std::set<std::string> taken;
  for (const bool is_first_pass : {true, false}) {
    for (const auto& [path, bytes] : members) {
      const size_t name = path.rfind('/') + 1;
      const ArchiveFolder folder(members, path.substr(0, name));
      std::vector<std::string> parts;
      const File file{path.substr(name), bytes, &folder, &parts};
      if (taken.contains(path)) continue;
      if (const Format* format = is_first_pass ? format_of(file) : nullptr;
          is_first_pass && (format == nullptr || format->list_parts == nullptr))
        continue;
      entries.push_back({{Key::Kind::text, path}, read_nested(file, context)});
      taken.insert(path);
      for (const std::string& part : parts) {
        const std::string start = path.substr(0, name) + part;
        taken.insert(start);
        for (auto below = members.lower_bound(start + '/');
             below != members.lower_bound(start + char{'/' + 1}); ++below)
          taken.insert(below->first);
      }
    }
  }
  return entries;
}

}  // namespace derail::formats
