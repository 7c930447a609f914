derail_library(checkpoint
  SOURCES callbacks.cc checksum.cc checksum_wide.cc layout.cc safetensors.cc shard.cc state.cc store.cc tensor.cc
          together.cc
  PUBLIC derail::worker
  HEADERS nlohmann_json::nlohmann_json)
target_include_directories(derail_checkpoint SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_source_files_properties(checksum_wide.cc PROPERTIES COMPILE_OPTIONS ${DERAIL_WIDE_VECTORS})

derail_sources(sources formats/*.cc)
derail_library(formats
  SOURCES ${sources}
  PUBLIC derail::checkpoint
  PRIVATE yaml-cpp ${CMAKE_DL_LIBS} ${ZLIB_LIBRARY}
  HEADERS Boost::headers nlohmann_json::nlohmann_json)
derail_embed(derail_formats orbax_reader.h formats/read_orbax.py)
target_compile_definitions(derail_formats PRIVATE MSGPACK_NO_BOOST)
file(REAL_PATH ${ZIP_LIBRARY} zip_file)
string(REGEX MATCH "libzip\\.so\\.[0-9]+" zip_soname ${zip_file})
set_source_files_properties(formats/libzip.cc PROPERTIES COMPILE_DEFINITIONS DERAIL_ZIP_SONAME="${zip_soname}")

derail_sources(sources compare/*.cc)
derail_library(compare
  SOURCES ${sources}
  PUBLIC derail::formats)

derail_sources(sources storage/*.cc)
derail_library(storage
  SOURCES ${sources}
  PUBLIC derail::inject)
target_include_directories(derail_storage SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

derail_sources(sources unpack/*.cc)
add_executable(derail-unpack ${sources})
target_link_libraries(derail-unpack PRIVATE derail::checkpoint fmt::fmt PkgConfig::derail_unpack ${HDF5_LIBRARY}
                                            ${LEVELDB_LIBRARY} ${SECCOMP_LIBRARY})
target_include_directories(derail-unpack SYSTEM PRIVATE ${HDF5_INCLUDE_DIR})
target_compile_definitions(derail-unpack PRIVATE MSGPACK_NO_BOOST)
# Packages get the libraries that their programs link, and derail itself loads this one later.
target_link_libraries(derail-unpack PRIVATE -Wl,--push-state,--no-as-needed ${ZIP_LIBRARY} -Wl,--pop-state)
