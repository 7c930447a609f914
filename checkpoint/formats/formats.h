// The formats. A new one is a file with its reader, and a row in the table in formats.cc.
#pragma once

#include <map>

#include "derail/checkpoint/formats/reader.h"

namespace derail::formats {

struct Format {
  enum class Trait {
    none,
    is_table,     // Text with a row in each line.
    is_unpacked,  // It is copied to a temporary file to be read.
  };

  // `head` is the start of the file. A reader may still find that the file is not its own.
  bool (*matches)(const File& file, std::string_view head);
  Value (*read)(const File& file, ReadContext& context);
  Trait trait = Trait::none;

  // If it describes files beside it and holds their values: which those are, without reading any of them.
  std::vector<std::string> (*list_parts)(const File& file) = nullptr;
};

// Null if the file is in none of them.
const Format* format_of(const File& file);

// A file within a file. If it is foreign or damaged, it is a blob.
Value read_nested(const File& file, ReadContext& context);

// Bytes that are a value of their own, and may be a pickle or an array that a job has serialized itself.
Value read_embedded(const Bytes& bytes, ReadContext& context);

void read_embedded_blobs(Value& tree, ReadContext& context);

// The members of an archive, by path. Those that are parts of another one are in that one's value.
using Members = std::map<std::string, Bytes>;
std::vector<Entry> read_members(const Members& members, ReadContext& context);

Value read_csv(const File& file, ReadContext& context);
Value read_dcp(const File& file, ReadContext& context);
Value read_deflated(const File& file, ReadContext& context);    // gzip and zlib.
Value read_compressed(const File& file, ReadContext& context);  // bzip2, xz, lz4 and zstd.
Value read_hdf5(const File& file, ReadContext& context);
Value read_json(const File& file, ReadContext& context);
Value read_json_lines(const File& file, ReadContext& context);
Value read_keras_json(const File& file, ReadContext& context);
Value read_msgpack(const File& file, ReadContext& context);
Value read_npy(const File& file, ReadContext& context);
Value read_orbax(const File& file, ReadContext& context);
Value read_orbax_manifest(const File& file, ReadContext& context);
Value read_orbax_marker(const File& file, ReadContext& context);
Value read_pickles(const File& file, ReadContext& context);  // Also joblib's, and PyTorch's legacy format.
Value read_safetensors(const File& file, ReadContext& context);
Value read_shard_index(const File& file, ReadContext& context);
Value read_sqlite(const File& file, ReadContext& context);
Value read_tar(const File& file, ReadContext& context);
Value read_tensorflow_bundle(const File& file, ReadContext& context);
Value read_tensorflow_fingerprint(const File& file, ReadContext& context);
Value read_tensorflow_graph(const File& file, ReadContext& context);
Value read_tensorflow_state(const File& file, ReadContext& context);
Value read_yaml(const File& file, ReadContext& context);
Value read_zips(const File& file, ReadContext& context);  // Also npz, PyTorch and Keras.

std::vector<std::string> list_dcp_parts(const File& file);
std::vector<std::string> list_indexed_shards(const File& file);
std::vector<std::string> list_orbax_parts(const File& file);
std::vector<std::string> list_sqlite_parts(const File& file);
std::vector<std::string> list_tensorflow_parts(const File& file);

// For a format without a signature: whatever goes wrong, the file was not one.
Value or_foreign(const std::function<Value()>& read);

inline constexpr uint64_t most_text_bytes = uint64_t{64} << 20;

// One document. NaN and Infinity are numbers, as Python writes them.
Value parse_json_value(std::string_view text, ReadContext& context);

bool is_beside_keras_metadata(const File& file);

// The offset of the HDF5 superblock, which a user block may precede.
std::optional<uint64_t> start_of_hdf5(const Bytes& bytes);

// Whether a line ends a whole JSON document, and more follows.
bool has_json_lines(const Bytes& bytes);

}  // namespace derail::formats
