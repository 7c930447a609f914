set(DERAIL_WIDE_VECTORS -mavx2)  # As in core/processor.h.

# Only these are installed, and they include no others. docs/libraries.md says what users may count on.
set(DERAIL_PUBLIC_HEADERS
  checkpoint/callbacks.h checkpoint/errors.h checkpoint/safetensors.h checkpoint/state.h checkpoint/store.h
  checkpoint/tensor.h
  core/clock.h core/descriptor.h core/error.h core/files.h core/history.h core/stack.h core/text.h
  inject/fault.h inject/file_call.h inject/interrupted.h
  supervisor/restart_policy.h supervisor/rpc/health.h
  testing/cluster.h testing/codec.h testing/matchers.h testing/pool.h testing/result.h testing/scenario_tests.h
  testing/shared.h testing/task.h testing/testing.h
  worker/c_api.h worker/errors.h worker/worker.h)
set(DERAIL_PUBLIC_LIBRARIES checkpoint health testing worker)

foreach(header IN LISTS DERAIL_PUBLIC_HEADERS)
  cmake_path(GET header PARENT_PATH header_folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/derail/${header_folder})
endforeach()

# Headers lie beside their sources and are included as "derail/MODULE/NAME.h", here as when installed.
function(derail_add_module name)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/derail)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${PROJECT_BINARY_DIR}/include/derail/${name} SYMBOLIC)
  add_subdirectory(${name})
endfunction()

# Sets `variable` to the files at any depth that match, so that a new source needs no line in a CMakeLists.txt.
function(derail_sources variable)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# derail_library(NAME SOURCES ... [PUBLIC ...] [PRIVATE ...] [HEADERS ...]) makes and installs derail::NAME.
# HEADERS are header-only libraries, which users of the installed package do not need. A library that is not
# public is installed for the sake of those that are, as derail::internal_NAME.
function(derail_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "SOURCES;PUBLIC;PRIVATE;HEADERS")
  add_library(derail_${name} STATIC ${library_SOURCES})
  add_library(derail::${name} ALIAS derail_${name})
  target_compile_features(derail_${name} PUBLIC cxx_std_20)
  target_include_directories(derail_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_link_libraries(derail_${name} PUBLIC ${library_PUBLIC} PRIVATE fmt::fmt ${library_PRIVATE})
  foreach(headers IN LISTS library_HEADERS)
    target_link_libraries(derail_${name} PRIVATE $<BUILD_INTERFACE:${headers}>)
  endforeach()
  if(name IN_LIST DERAIL_PUBLIC_LIBRARIES)
    set_target_properties(derail_${name} PROPERTIES EXPORT_NAME ${name})
  else()
    set_target_properties(derail_${name} PROPERTIES EXPORT_NAME internal_${name})
  endif()
  install(TARGETS derail_${name} EXPORT derail INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

# Sets `variable` to the sources that protoc makes of `proto`. They are included as "PATH.grpc.pb.h".
function(derail_grpc_sources variable path proto)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  set(stem ${folder}/${path})
  configure_file(${proto} ${stem}.proto COPYONLY)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND ${PROTOC} -I ${folder} --cpp_out=${folder} --grpc_out=${folder} --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
            ${stem}.proto
    DEPENDS ${stem}.proto)
  set_source_files_properties(${stem}.pb.cc ${stem}.grpc.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1;-g0")
  set(${variable} ${stem}.pb.cc ${stem}.grpc.pb.cc PARENT_SCOPE)
endfunction()

function(derail_write_embedded target name text)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(WRITE ${folder}/${name}.new "${text}")
  file(COPY_FILE ${folder}/${name}.new ${folder}/${name} ONLY_IF_DIFFERENT)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# Lets the target include `name`, which has each file's text as the constant STEM_source.
function(derail_embed target name)
  set(constants "")
  foreach(file IN LISTS ARGN)
    cmake_path(GET file STEM stem)
    file(READ ${file} text)
    string(APPEND constants "constexpr const char* ${stem}_source = R\"embedded(${text})embedded\";\n")
  endforeach()
  derail_write_embedded(${target} ${name} "${constants}" ${ARGN})
endfunction()

# Lets the target include NAME.inc, which has the names and texts of the files that match as NAME_files.
function(derail_embed_folder target name pattern)
  derail_sources(files ${pattern})
  set(rows "")
  foreach(file IN LISTS files)
    cmake_path(GET file FILENAME filename)
    file(READ ${file} text)
    string(APPEND rows "{\"${filename}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  derail_write_embedded(${target} ${name}.inc
    "constexpr std::pair<const char*, const char*> ${name}_files[] = {\n${rows}};\n" ${files})
endfunction()
