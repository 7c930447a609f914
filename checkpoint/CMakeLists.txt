derail_library(checkpoint
  SOURCES callbacks.cc checksum.cc checksum_wide.cc layout.cc safetensors.cc shard.cc state.cc store.cc tensor.cc
          together.cc
  PUBLIC derail::worker
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(checksum_wide.cc PROPERTIES COMPILE_OPTIONS ${DERAIL_WIDE_VECTORS})

derail_library(formats
  SOURCES formats/array.cc formats/bytes.cc formats/csv.cc formats/dcp.cc formats/deflate.cc formats/document.cc
          formats/dtype.cc formats/flax.cc formats/formats.cc formats/json.cc formats/keras.cc formats/msgpack.cc formats/npy.cc
          formats/numpy.cc formats/orbax.cc formats/pickle_file.cc formats/pickle_machine.cc formats/pickle_numpy.cc
          formats/pickle_values.cc formats/reader.cc formats/safetensors.cc formats/tensorflow.cc formats/torch.cc
          formats/tree_builder.cc formats/unpacked_formats.cc formats/unpacker.cc formats/value.cc formats/yaml.cc
          formats/zip.cc formats/zip_contents.cc
  PUBLIC derail::checkpoint
  PRIVATE yaml-cpp ${CSV_LIBRARY} ${ZIP_LIBRARY} ${ZLIB_LIBRARY}
  HEADERS Boost::headers nlohmann_json::nlohmann_json)
derail_embed(derail_formats orbax_reader.h formats/read_orbax.py)
target_compile_definitions(derail_formats PRIVATE MSGPACK_NO_BOOST)

derail_library(compare
  SOURCES compare/array_diff.cc compare/compare.cc compare/file_diff.cc compare/folder_diff.cc compare/leaf_diff.cc
          compare/lines.cc compare/summary.cc compare/tree_diff.cc compare/value_list.cc compare/values.cc
  PUBLIC derail::formats)

derail_library(journal SOURCES journal/disk_state.cc journal/durability.cc journal/journal.cc journal/rebuild.cc
  PUBLIC derail::inject
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_journal SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

add_executable(derail-unpack unpack/archive.cc unpack/confine.cc unpack/hdf5.cc unpack/hdf5_values.cc unpack/main.cc unpack/output.cc
                             unpack/sqlite.cc unpack/table.cc)
target_link_libraries(derail-unpack PRIVATE derail::checkpoint fmt::fmt PkgConfig::derail_unpack ${LEVELDB_LIBRARY}
                                            ${SECCOMP_LIBRARY})
target_compile_definitions(derail-unpack PRIVATE MSGPACK_NO_BOOST)
