#include "derail/checkpoint/unpack/hdf5_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>

namespace derail::formats {
namespace {

using Id = ScopedHdf5Id;
using Extent = std::vector<hsize_t>;

constexpr uint64_t hdf5_piece_bytes = uint64_t{4} << 20;
constexpr uint64_t most_bytes_at_once = uint64_t{64} << 20;

std::string member_name(hid_t type, unsigned index) {
  char* name = H5Tget_member_name(type, index);
  std::string copy = name != nullptr ? name : "";
  H5free_memory(name);
  return copy;
}

std::string enum_name(hid_t type) {
  std::string name = "enum";
  for (int index = 0; index < H5Tget_nmembers(type) && H5Tget_size(type) <= sizeof(int64_t); ++index) {
    int64_t value = 0;
    H5Tget_member_value(type, index, &value);
    name += fmt::format(" {}={}", member_name(type, index), value);
  }
  return name == "enum FALSE=0 TRUE=1" ? "bool" : name;
}

// Empty unless an element is one number, or plain bytes.
std::string dtype_name(hid_t type) {
  const size_t bits = 8 * H5Tget_size(type);
  size_t exponent = 0;
  switch (H5Tget_class(type)) {
    case H5T_INTEGER:
      return fmt::format("{}int{}", H5Tget_sign(type) == H5T_SGN_NONE ? "u" : "", bits);
    case H5T_FLOAT:
      H5Tget_fields(type, nullptr, nullptr, &exponent, nullptr, nullptr);
      return bits == 16 && exponent == 8 ? "bfloat16" : fmt::format("float{}", bits);
    case H5T_ENUM:
      return enum_name(type);
    case H5T_OPAQUE:
      return "void";
    case H5T_BITFIELD:
      return fmt::format("bitfield{}", bits);
    case H5T_COMPOUND: {
      // As h5py writes complex numbers.
      const bool is_complex = H5Tget_nmembers(type) == 2 && member_name(type, 0) == "r" &&
                              member_name(type, 1) == "i" && H5Tget_member_class(type, 0) == H5T_FLOAT &&
                              H5Tget_member_class(type, 1) == H5T_FLOAT &&
                              16 * H5Tget_member_offset(type, 1) == bits;
      return is_complex ? fmt::format("complex{}", bits) : "";
    }
    default:
      return "";
  }
}

// Records, text and lists go element by element. `type` is a native one.
void add_element(hid_t type, const char* bytes, Tree& tree, Output& output);

void add_elements(hid_t type, const char* bytes, std::span<const hsize_t> extent, Tree& tree,
                  Output& output) {
  if (extent.empty()) return add_element(type, bytes, tree, output);
  if (const std::string dtype = dtype_name(type); !dtype.empty()) {
    const Shape shape(extent.begin(), extent.end());
    const uint64_t start = output.size();
    output.write({bytes, byte_count(ElementType::u8, shape).value_or(0) * H5Tget_size(type)});
    return void(tree.stored_array(output.since(start), {dtype, H5Tget_size(type)}, shape));
  }
  uint64_t stride = H5Tget_size(type);
  for (const hsize_t length : extent.subspan(1)) stride *= length;
  tree.list(extent[0]);
  for (hsize_t index = 0; index < extent[0]; ++index)
    add_elements(type, bytes + index * stride, extent.subspan(1), tree, output);
}

template <typename Value>
Value load(const char* bytes) {
  Value value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(value));
  return value;
}

void add_element(hid_t type, const char* bytes, Tree& tree, Output& output) {
  const size_t size = H5Tget_size(type);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_STRING) {
    const char* start = H5Tis_variable_str(type) > 0 ? load<const char*>(bytes) : nullptr;
    const std::string_view padded(bytes, size);
    tree.text(H5Tis_variable_str(type) <= 0 ? padded.substr(0, padded.find_last_not_of('\0') + 1)
              : start != nullptr            ? start
                                            : "");
  } else if (kind == H5T_COMPOUND) {
    tree.map(H5Tget_nmembers(type));
    for (int index = 0; index < H5Tget_nmembers(type); ++index)
      add_element(*Id(H5Tget_member_type(type, index)), bytes + H5Tget_member_offset(type, index),
                  tree.text(member_name(type, index)), output);
  } else if (kind == H5T_VLEN) {
    const auto row = load<hvl_t>(bytes);
    add_elements(*Id(H5Tget_super(type)), static_cast<const char*>(row.p), Extent{row.len}, tree, output);
  } else if (kind == H5T_ARRAY) {
    Extent extent(hdf5_checked(H5Tget_array_ndims(type)));
    H5Tget_array_dims2(type, extent.data());
    add_elements(*Id(H5Tget_super(type)), bytes, extent, tree, output);
  } else if (kind == H5T_FLOAT && size <= sizeof(double)) {
    tree.real(size == sizeof(float) ? load<float>(bytes) : load<double>(bytes));
  } else if (kind == H5T_INTEGER && size <= sizeof(int64_t)) {
    const bool is_negative = H5Tget_sign(type) != H5T_SGN_NONE && (bytes[size - 1] & 0x80) != 0;
    uint64_t number = is_negative ? UINT64_MAX : 0;
    std::memcpy(&number, bytes, size);
    is_negative ? tree.integer(static_cast<int64_t>(number)) : tree.natural(number);
  } else {
    tree.blob({bytes, size});
  }
}

// In slabs that take whole inner axes and a part of the next.
void copy_dataset(hid_t dataset, hid_t type, const Extent& extent, Output& output) {
  const Id space(H5Dget_space(dataset));
  size_t axis = extent.size() - 1;
  uint64_t inner = H5Tget_size(type);
  for (; axis > 0 && inner * extent[axis] <= hdf5_piece_bytes; --axis) inner *= extent[axis];
  Extent start(extent.size());
  Extent size = extent;
  std::fill_n(size.begin(), axis, 1);
  for (std::string bytes; start[0] < extent[0];) {
    size[axis] =
        std::min<hsize_t>(std::max<uint64_t>(1, hdf5_piece_bytes / inner), extent[axis] - start[axis]);
    bytes.assign(inner * size[axis], '\0');
    const Id memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
    hdf5_checked(H5Sselect_hyperslab(*space, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr));
    hdf5_checked(H5Dread(dataset, type, *memory, *space, H5P_DEFAULT, bytes.data()));
    output.write(bytes);
    start[axis] += size[axis];
    for (size_t carry = axis; carry > 0 && start[carry] == extent[carry]; --carry) {
      start[carry] = 0;
      ++start[carry - 1];
    }
  }
}

using ReadAll = std::function<herr_t(hid_t, void*)>;

Tree read_values(const std::string& name, hid_t type, hid_t space, hid_t dataset, const ReadAll& read_all,
                 Output& output);

// Records become an array for each field, as NumPy's do.
Tree read_fields(const std::string& name, hid_t type, hid_t space, const ReadAll& read_all, Output& output) {
  Tree tree;
  tree.map(H5Tget_nmembers(type));
  for (int index = 0; index < H5Tget_nmembers(type); ++index) {
    const std::string field = member_name(type, index);
    const auto read_field = [&](hid_t wanted, void* out) {
      const Id record(H5Tcreate(H5T_COMPOUND, H5Tget_size(wanted)));
      hdf5_checked(H5Tinsert(*record, field.c_str(), 0, wanted));
      return read_all(*record, out);
    };
    tree.text(field).append(
        read_values(name, *Id(H5Tget_member_type(type, index)), space, H5I_INVALID_HID, read_field, output));
  }
  return tree;
}

// `dataset` is invalid for an attribute or a field.
Tree read_values(const std::string& name, hid_t type, hid_t space, hid_t dataset, const ReadAll& read_all,
                 Output& output) {
  Tree tree;
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return std::move(tree.none());
  if (H5Tdetect_class(type, H5T_REFERENCE) > 0)
    throw Unsupported("it holds references to places in its file");
  Extent extent(hdf5_checked(H5Sget_simple_extent_ndims(space)));
  H5Sget_simple_extent_dims(space, extent.data(), nullptr);
  const Shape shape(extent.begin(), extent.end());
  const std::string dtype = dtype_name(type);
  if (dtype.empty() && H5Tget_class(type) == H5T_COMPOUND)
    return read_fields(name, type, space, read_all, output);
  if (dtype == "float128") throw Unsupported("its long doubles have padding");
  const Id wanted(dtype.empty() ? H5Tget_native_type(type, H5T_DIR_ASCEND) : H5Tcopy(type));
  if (!dtype.empty() && H5Tget_order(type) == H5T_ORDER_BE) hdf5_checked(H5Tset_order(*wanted, H5T_ORDER_LE));
  const uint64_t width = H5Tget_size(*wanted);
  const uint64_t count = byte_count(ElementType::u8, shape).value_or(UINT64_MAX);
  const bool is_streamed = dataset != H5I_INVALID_HID && !extent.empty() && !dtype.empty();
  if (width == 0 || count > (is_streamed ? output.room() : most_bytes_at_once) / width)
    throw TooLarge(name + " is too large");

  const uint64_t start = output.size();
  const haddr_t place = is_streamed && H5Tequal(type, *wanted) > 0 ? H5Dget_offset(dataset) : HADDR_UNDEF;
  if (place != HADDR_UNDEF)
    return std::move(tree.stored_array({true, place, count * width}, {dtype, width}, shape));
  if (is_streamed && count > 0) {
    copy_dataset(dataset, *wanted, extent, output);
  } else {
    std::string bytes(count * width, '\0');
    if (count > 0) hdf5_checked(read_all(*wanted, bytes.data()));
    if (dtype.empty() && count > 0) {
      add_elements(*wanted, bytes.data(), extent, tree, output);
      return tree;
    }
    output.write(bytes);
  }
  return std::move(tree.stored_array(output.since(start), {dtype.empty() ? "object" : dtype, width}, shape));
}

}  // namespace

Tree read_hdf5_dataset(hid_t dataset, const std::string& name, Output& output) {
  const Id properties(H5Dget_create_plist(dataset));
  if (H5Pget_external_count(*properties) > 0 || H5Pget_layout(*properties) == H5D_VIRTUAL)
    throw Unsupported("it has its values in another file");
  const auto read_all = [&](hid_t type, void* out) {
    return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out);
  };
  return read_values(name, *Id(H5Dget_type(dataset)), *Id(H5Dget_space(dataset)), dataset, read_all, output);
}

Tree read_hdf5_attribute(hid_t attribute, const std::string& name, Output& output) {
  const auto read_all = [&](hid_t type, void* out) { return H5Aread(attribute, type, out); };
  return read_values(name, *Id(H5Aget_type(attribute)), *Id(H5Aget_space(attribute)), H5I_INVALID_HID,
                     read_all, output);
}

}  // namespace derail::formats
