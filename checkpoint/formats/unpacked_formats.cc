// The formats that derail-unpack reads.
#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/unpacker.h"

namespace derail::formats {

std::optional<uint64_t> start_of_hdf5(const Bytes& bytes) {
  for (uint64_t start = 0; start < std::min(bytes.size(), Bytes::piece_size);
       start = std::max<uint64_t>(512, 2 * start)) {
    if (bytes.from(start).head(6) == "\x89HDF\r\n") return start;
  }
  return std::nullopt;
}

Value read_hdf5(const File& file, ReadContext& context) {
  const uint64_t start = start_of_hdf5(file.bytes).value_or(0);
  context.leave_unexplained("a user block", file.bytes.slice(0, start));
  return run_unpacker({"hdf5"}, {file.bytes.from(start)}, context);
}

Value read_compressed(const File& file, ReadContext& context) {
  const Value plain = run_unpacker({"decompress"}, {file.bytes}, context);
  return read_nested({Path(file.name).stem(), plain.as_bytes()}, context);
}

std::vector<std::string> list_sqlite_parts(const File& file) {
  return file.siblings_that([&](const std::string& name) {
    return name == file.name + "-wal" || name == file.name + "-journal" || name == file.name + "-shm";
  });
}

// What has been committed to a write-ahead log counts, and what a journal would undo does not.
Value read_sqlite(const File& file, ReadContext& context) {
  std::vector<std::string> arguments = {"sqlite"};
  std::vector<Bytes> inputs = {file.bytes};
  for (const std::string& name : list_sqlite_parts(file)) {
    const std::string suffix = name.substr(file.name.size());
    const Bytes part = file.take_part(name);
    // SQLite would look for that one where the job had it, and remove it.
    if (suffix == "-journal" && part.tail(8) == "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7")
      throw Unsupported("its journal belongs to a transaction over several databases");
    if (part.empty() || suffix == "-shm") continue;  // That one is an index of the log.
    context.add_input(part.size());
    arguments.push_back(suffix);
    inputs.push_back(part);
  }
  Value database = run_unpacker(std::move(arguments), inputs, context);
  read_embedded_blobs(database, context);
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
