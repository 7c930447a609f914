// derail-hdf5: turns the HDF5 file on its standard input into records on its standard output. Each is a line
// of JSON, and for an array the bytes that follow it.
//
// It is a program of its own because the HDF5 library is slow to load, and can crash on a damaged file.
#include <fmt/core.h>
#include <hdf5.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <numeric>

#include "derail/checkpoint/tensor.h"
#include "derail/core/descriptor.h"
#include "derail/core/json.h"

namespace derail {
namespace {

constexpr uint64_t piece_bytes = uint64_t{4} << 20;
constexpr uint64_t most_bytes_at_once = uint64_t{64} << 20;
constexpr rlim_t most_memory = rlim_t{1} << 30;
constexpr uint64_t most_inflation = 1000;

// A sanitizer reserves terabytes, which count against any limit on memory.
#ifdef DERAIL_SANITIZE
constexpr bool has_shadow_memory = true;
#else
constexpr bool has_shadow_memory = false;
#endif

// The program ends soon, but a file can have very many objects.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(id) {
    if (id < 0) throw Error("it is damaged");
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

void require(herr_t status) {
  if (status < 0) throw Error("it is damaged, or uses a compression that is not built in");
}

std::optional<ElementType> element_type(hid_t type) {
  const size_t bits = 8 * H5Tget_size(type);
  if (H5Tget_class(type) == H5T_INTEGER)
    return parse_element_type(fmt::format("{}{}", H5Tget_sign(type) == H5T_SGN_NONE ? "U" : "I", bits));
  if (H5Tget_class(type) != H5T_FLOAT) return std::nullopt;
  size_t exponent = 0;
  H5Tget_fields(type, nullptr, nullptr, &exponent, nullptr, nullptr);
  return parse_element_type(bits == 16 && exponent == 8 ? "BF16" : fmt::format("F{}", bits));
}

class Converter {
 public:
  explicit Converter(uint64_t file_bytes) : allowance_(most_inflation * file_bytes + most_memory) {}

  void add_link(hid_t file, const std::string& name, const H5L_info_t& link) {
    if (link.type == H5L_TYPE_HARD) return add_object(file, name);
    // Another file is never opened.
    std::string target(std::min<uint64_t>(link.u.val_size, piece_bytes), '\0');
    require(H5Lget_val(file, name.c_str(), target.data(), target.size(), H5P_DEFAULT));
    emit({{"name", name}, {"text", "a link to " + target}});
  }

  void add_object(hid_t file, const std::string& name) {
    const Handle object(H5Oopen(file, name.c_str(), H5P_DEFAULT));
    if (H5Iget_type(*object) == H5I_DATASET) add_dataset(*object, name);
    std::vector<std::string> names;
    const auto collect = [](hid_t, const char* attribute, const H5A_info_t*, void* list) {
      static_cast<std::vector<std::string>*>(list)->emplace_back(attribute);
      return 0;
    };
    require(H5Aiterate2(*object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names));
    for (const std::string& key : names) {
      const Handle attribute(H5Aopen(*object, key.c_str(), H5P_DEFAULT));
      add_values(name == "." ? key : fmt::format("{}/@{}", name, key), *Handle(H5Aget_type(*attribute)),
                 *Handle(H5Aget_space(*attribute)), H5I_INVALID_HID,
                 [&](hid_t type, void* out) { return H5Aread(*attribute, type, out); });
    }
  }

 private:
  static void emit(const Json& record) {
    write_all(STDOUT_FILENO, dump_json(record) + '\n', "a temporary file");
  }

  void add_dataset(hid_t dataset, const std::string& name) {
    const Handle properties(H5Dget_create_plist(dataset));
    if (H5Pget_external_count(*properties) > 0 || H5Pget_layout(*properties) == H5D_VIRTUAL)
      throw Error(name + " has its values in another file");
    add_values(
        name, *Handle(H5Dget_type(dataset)), *Handle(H5Dget_space(dataset)), dataset,
        [&](hid_t type, void* out) { return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out); });
  }

  void add_values(const std::string& name, hid_t type, hid_t space, hid_t dataset,
                  const std::function<herr_t(hid_t, void*)>& read_all) {
    std::vector<hsize_t> extent(std::max(0, H5Sget_simple_extent_ndims(space)));
    H5Sget_simple_extent_dims(space, extent.data(), nullptr);
    Shape shape(extent.begin(), extent.end());
    if (H5Sget_simple_extent_type(space) == H5S_NULL) shape = {0};
    const uint64_t width = H5Tget_size(type);
    const uint64_t count = byte_count(ElementType::u8, shape).value_or(UINT64_MAX);
    const bool is_text = H5Tis_variable_str(type) > 0;
    const bool is_streamed = dataset != H5I_INVALID_HID && !extent.empty() && !is_text;
    if (width == 0 || count > (is_streamed ? allowance_ : most_bytes_at_once) / width)
      throw Error(name + " is too large");
    allowance_ -= std::min(allowance_, count * width);
    if (is_text) {
      std::vector<char*> texts(count);
      if (count > 0) require(read_all(type, static_cast<void*>(texts.data())));
      Json list = Json::array();
      for (const char* text : texts) list.push_back(text != nullptr ? text : "");
      return emit({{"name", name}, {"text", dump_json(extent.empty() && count == 1 ? list[0] : list)}});
    }
    if (H5Tdetect_class(type, H5T_VLEN) > 0 || H5Tdetect_class(type, H5T_REFERENCE) > 0)
      throw Error(name + " is of a type that derail does not read");
    const Handle wanted(H5Tcopy(type));
    const std::optional<ElementType> element = element_type(type);
    if (element) H5Tset_order(*wanted, H5T_ORDER_LE);
    if (!element) shape.push_back(static_cast<int64_t>(width));
    emit({{"name", name}, {"type", element ? name_of(*element) : ""}, {"shape", shape}});
    if (count == 0) return;
    if (is_streamed) return stream(dataset, *wanted, space, extent);
    std::string bytes(count * width, '\0');
    require(read_all(*wanted, bytes.data()));
    write_all(STDOUT_FILENO, bytes, "a temporary file");
  }

  // In slabs that take whole inner axes and a part of the next.
  static void stream(hid_t dataset, hid_t type, hid_t space, const std::vector<hsize_t>& extent) {
    size_t axis = extent.size() - 1;
    uint64_t inner = H5Tget_size(type);
    for (; axis > 0 && inner * extent[axis] <= piece_bytes; --axis) inner *= extent[axis];
    std::vector<hsize_t> start(extent.size());
    std::vector<hsize_t> size = extent;
    std::fill_n(size.begin(), axis, 1);
    for (std::string bytes; start[0] < extent[0];) {
      size[axis] = std::min<hsize_t>(std::max<uint64_t>(1, piece_bytes / inner), extent[axis] - start[axis]);
      bytes.assign(inner * size[axis], '\0');
      const Handle memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
      require(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr));
      require(H5Dread(dataset, type, *memory, space, H5P_DEFAULT, bytes.data()));
      write_all(STDOUT_FILENO, bytes, "a temporary file");
      start[axis] += size[axis];
      for (size_t carry = axis; carry > 0 && start[carry] == extent[carry]; --carry) {
        start[carry] = 0;
        ++start[carry - 1];
      }
    }
  }

  uint64_t allowance_;
};

void convert() {
  const rlimit memory{most_memory, most_memory};
  const rlimit none{};
  if (!has_shadow_memory) setrlimit(RLIMIT_DATA, &memory);
  setrlimit(RLIMIT_CORE, &none);
  struct stat status {};
  fstat(STDIN_FILENO, &status);
  // A damaged file can make the library loop.
  const rlim_t seconds = 20 + status.st_size / (1 << 20);
  const rlimit time{seconds, seconds};
  setrlimit(RLIMIT_CPU, &time);
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
  H5PLset_loading_state(0);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);

  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5Pset_fapl_stdio(*access);  // The default driver looks for the file's real name, and it may have none.
  const Handle file(H5Fopen("/proc/self/fd/0", H5F_ACC_RDONLY, *access));
  std::vector<std::pair<std::string, H5L_info_t>> links;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* list) {
    static_cast<decltype(links)*>(list)->emplace_back(name, *link);
    return 0;
  };
  require(H5Lvisit(*file, H5_INDEX_NAME, H5_ITER_INC, collect, &links));
  Converter converter(status.st_size);
  converter.add_object(*file, ".");
  for (const auto& [name, link] : links) converter.add_link(*file, name, link);
}

}  // namespace
}  // namespace derail

int main() {
  try {
    derail::convert();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    _exit(1);
  }
  _exit(0);
}
