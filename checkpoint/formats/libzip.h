// libzip's functions, loaded at their first use. It links OpenSSL, which would add a fifth to the time that
// derail takes to start a job.
#pragma once

#include <zip.h>

namespace derail::formats {

struct Libzip {
  decltype(&zip_discard) discard;
  decltype(&zip_error_code_zip) error_code_zip;
  decltype(&zip_error_init) error_init;
  decltype(&zip_error_set) error_set;
  decltype(&zip_error_to_data) error_to_data;
  decltype(&zip_fclose) fclose;
  decltype(&zip_fopen_index) fopen_index;
  decltype(&zip_fread) fread;
  decltype(&zip_get_error) get_error;
  decltype(&zip_get_num_entries) get_num_entries;
  decltype(&zip_open_from_source) open_from_source;
  decltype(&zip_source_free) source_free;
  decltype(&zip_source_function_create) source_function_create;
  decltype(&zip_source_seek_compute_offset) source_seek_compute_offset;
  decltype(&zip_stat_index) stat_index;
};

// Throws an Error if the library is not installed.
const Libzip& libzip();

}  // namespace derail::formats
