derail_library(checkpoint
  SOURCES callbacks.cc layout.cc safetensors.cc shard.cc state.cc store.cc tensor.cc together.cc
  PUBLIC derail::worker
  PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(derail_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

derail_library(compare
  SOURCES compare/compare.cc compare/json.cc compare/tensors.cc
  PUBLIC derail::checkpoint
  PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json ${RE2_LIBRARY})
