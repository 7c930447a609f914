derail_sources(sources *.cc)
derail_library(diagnosis SOURCES ${sources} PUBLIC derail::inject)
