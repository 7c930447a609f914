# DERAIL_SANITIZE instruments all that is built after this file is included.
set(DERAIL_SANITIZE "" CACHE STRING "Build with sanitizers: address (with UBSan and libFuzzer) or thread")
if(NOT DERAIL_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "DERAIL_SANITIZE needs Clang")
elseif(DERAIL_SANITIZE STREQUAL address)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(DERAIL_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "DERAIL_SANITIZE is \"${DERAIL_SANITIZE}\", and must be address or thread")
endif()

add_compile_options(${sanitizers} -fno-omit-frame-pointer)
# The assertions see an index that is past a container's size but within its capacity, and an empty optional.
add_compile_definitions(DERAIL_SANITIZE="${DERAIL_SANITIZE}" _GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})

function(derail_finish_sanitized_targets)
  # The fuzzers share this build, so the libraries with parsers count their branches.
  if(DERAIL_SANITIZE STREQUAL address)
    foreach(library IN ITEMS core inject diagnosis checkpoint formats compare storage supervisor scenarios)
      target_compile_options(derail_${library} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
  endif()
endfunction()
cmake_language(DEFER CALL derail_finish_sanitized_targets)
