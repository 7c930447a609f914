// The values of one HDF5 dataset or attribute.
#pragma once

#include <hdf5.h>

#include "derail/checkpoint/unpack/output.h"

namespace derail::formats {

// A damaged object cannot be told from one in a newer version of the format.
template <typename Result>
Result hdf5_checked(Result result) {
  if (result < 0)
    throw Unsupported("it is damaged, or uses a part of HDF5 that derail's library does not have");
  return result;
}

class ScopedHdf5Id {
 public:
  explicit ScopedHdf5Id(hid_t id) : id_(hdf5_checked(id)) {}
  ScopedHdf5Id(const ScopedHdf5Id&) = delete;
  ScopedHdf5Id& operator=(const ScopedHdf5Id&) = delete;
  ~ScopedHdf5Id() { H5Idec_ref(id_); }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

Tree read_hdf5_dataset(hid_t dataset, const std::string& name, Output& output);
Tree read_hdf5_attribute(hid_t attribute, const std::string& name, Output& output);

}  // namespace derail::formats
