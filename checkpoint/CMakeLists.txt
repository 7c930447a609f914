derail_library(checkpoint
  SOURCES callbacks.cc layout.cc safetensors.cc shard.cc state.cc store.cc tensor.cc together.cc
  PUBLIC derail::worker
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

derail_library(compare
  SOURCES compare/archives.cc compare/compare.cc compare/contents.cc compare/json.cc compare/pickle.cc
          compare/tensors.cc compare/zip.cc
  PUBLIC derail::checkpoint
  PRIVATE derail::inject ${MINIZIP_LIBRARY}
  HEADERS Eigen3::Eigen nlohmann_json::nlohmann_json)
