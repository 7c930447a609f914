derail_library(checkpoint
  SOURCES callbacks.cc checksum.cc checksum_wide.cc layout.cc safetensors.cc shard.cc state.cc store.cc tensor.cc
          together.cc
  PUBLIC derail::worker
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(checksum_wide.cc PROPERTIES COMPILE_OPTIONS ${DERAIL_WIDE_VECTORS})

derail_library(compare
  SOURCES compare/archives.cc compare/compare.cc compare/contents.cc compare/hdf5.cc compare/json.cc
          compare/lines.cc compare/pickle.cc compare/tensors.cc compare/values.cc compare/zip.cc
  PUBLIC derail::checkpoint
  PRIVATE derail::inject ${MINIZIP_LIBRARY}
  HEADERS Eigen3::Eigen nlohmann_json::nlohmann_json)

derail_library(journal SOURCES journal/disk_state.cc journal/journal.cc journal/rebuild.cc
  PUBLIC derail::inject
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_journal SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

add_executable(derail-hdf5 compare/hdf5_main.cc)
target_link_libraries(derail-hdf5 PRIVATE derail::checkpoint fmt::fmt nlohmann_json::nlohmann_json PkgConfig::derail_hdf5)
