// The formats that derail-unpack reads.
#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/unpacker.h"

namespace derail::formats {
namespace {

void read_blobs(Value& value, ReadContext& context) {
  if (value.kind == Value::Kind::blob) return void(value = read_embedded(Bytes(value.as_bytes()), context));
  for (Entry& entry : value.entries) read_blobs(entry.value, context);
}

}  // namespace

Value read_hdf5(const File& file, ReadContext& context) {
  return run_unpacker({"hdf5"}, {file.bytes}, context);
}

Value read_compressed(const File& file, ReadContext& context) {
  const Value plain = run_unpacker({"decompress"}, {file.bytes}, context);
  return read_nested({Path(file.name).stem(), plain.as_bytes()}, context);
}

// What has been committed to a write-ahead log counts, and what a journal would undo does not.
Value read_sqlite(const File& file, ReadContext& context) {
  std::vector<std::string> arguments = {"sqlite"};
  std::vector<Bytes> inputs = {file.bytes};
  for (const std::string suffix : {"-wal", "-journal", "-shm"}) {
    if (!file.has_sibling(file.name + suffix)) continue;
    const Bytes part = file.take_part(file.name + suffix);
    if (part.empty() || suffix == "-shm") continue;  // That one is an index of the log.
    context.add_input(part.size());
    arguments.push_back(suffix);
    inputs.push_back(part);
  }
  Value database = run_unpacker(std::move(arguments), inputs, context);
  read_blobs(database, context);
  return database;
}

// Times, owners and modes are left out, and so are folders.
Value read_tar(const File& file, ReadContext& context) {
  Value listing = run_unpacker({"tar"}, {file.bytes}, context);
  Members members;
  std::vector<Entry> links;
  for (Entry& entry : listing.entries) {
    if (entry.value.kind == Value::Kind::blob) {
      members.emplace(entry.key.text, entry.value.as_bytes());
    } else {
      links.push_back(std::move(entry));
    }
  }
  std::vector<Entry> entries = read_members(members, context);
  entries.insert(entries.end(), links.begin(), links.end());
  return map_value(std::move(entries));
}

}  // namespace derail::formats
