derail_sources(sources *.cc)
list(FILTER sources EXCLUDE REGEX "^(rpc|s3)/")
derail_library(supervisor
  SOURCES ${sources}
  PUBLIC derail::inject derail::storage
  PRIVATE derail::diagnosis Threads::Threads ${DW_LIBRARY} ${SECCOMP_LIBRARY} ${UNWIND_LIBRARY})

target_compile_definitions(derail_supervisor PRIVATE DERAIL_VERSION="${PROJECT_VERSION}")
derail_embed(derail_supervisor warm_hooks.inc python/hooks/derail_become.py python/hooks/derail_hide.py
             python/hooks/derail_preload.py python/hooks/record.py python/hooks/serve.py python/hooks/sitecustomize.py)
derail_embed_folder(derail_supervisor state_watcher python/derail_state/*.py)

derail_sources(sources s3/*.cc)
add_executable(derail-s3 ${sources})
target_link_libraries(derail-s3 PRIVATE derail::core Boost::headers fmt::fmt pugixml::pugixml Threads::Threads
                                        ${CRYPTO_LIBRARY} ${ZLIB_LIBRARY})

add_subdirectory(rpc)
