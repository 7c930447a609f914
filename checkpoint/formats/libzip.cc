#include "derail/checkpoint/formats/libzip.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "derail/core/error.h"

namespace derail::formats {
namespace {

void* loaded(void* result) {
  if (result == nullptr) throw Error(fmt::format("cannot load libzip: {}", dlerror()));
  return result;
}

Libzip load_libzip() {
  void* const library = loaded(dlopen(DERAIL_ZIP_SONAME, RTLD_LAZY));
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(loaded(dlsym(library, name)));
  };
  Libzip functions{};
  find(functions.discard, "zip_discard");
  find(functions.error_code_zip, "zip_error_code_zip");
  find(functions.error_init, "zip_error_init");
  find(functions.error_set, "zip_error_set");
  find(functions.error_to_data, "zip_error_to_data");
  find(functions.fclose, "zip_fclose");
  find(functions.fopen_index, "zip_fopen_index");
  find(functions.fread, "zip_fread");
  find(functions.get_error, "zip_get_error");
  find(functions.get_num_entries, "zip_get_num_entries");
  find(functions.open_from_source, "zip_open_from_source");
  find(functions.source_free, "zip_source_free");
  find(functions.source_function_create, "zip_source_function_create");
  find(functions.source_seek_compute_offset, "zip_source_seek_compute_offset");
  find(functions.stat_index, "zip_stat_index");
  return functions;
}

}  // namespace

const Libzip& libzip() {
  static const Libzip functions = load_libzip();
  return functions;
}

}  // namespace derail::formats
