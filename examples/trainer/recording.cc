#include "recording.h"

#include <fmt/core.h>
#include <minizip/zip.h>

namespace trainer {
namespace {

std::string npy_of(const std::string& floats) {
  const std::string header =
      fmt::format("{:<117}\n", fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},), }}",
                                           floats.size() / sizeof(float)));
  return fmt::format("\x93NUMPY\x01{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header, floats);
}

}  // namespace

void Recording::add(float loss, const Matrix& activations) {
  losses_.append(reinterpret_cast<const char*>(&loss), sizeof(loss));
  activations_.append(reinterpret_cast<const char*>(activations.data()), activations.size() * sizeof(float));
}

void Recording::add_to(derail::State& state) {
  for (const auto& [name, bytes] :
       {std::pair("recording.losses", &losses_), std::pair("recording.activations", &activations_)})
    state.add_encoded(
        name, [bytes = bytes] { return *bytes; },
        [bytes = bytes](const std::string& stored) { *bytes = stored; });
}

void Recording::write_npz(const std::string& file) const {
  zipFile zip = zipOpen64(file.c_str(), APPEND_STATUS_CREATE);
  bool is_written = zip != nullptr;
  for (const auto& [name, npy] :
       {std::pair("losses.npy", npy_of(losses_)), std::pair("activations.npy", npy_of(activations_))}) {
    is_written = is_written &&
                 zipOpenNewFileInZip(zip, name, nullptr, nullptr, 0, nullptr, 0, nullptr, 0, 0) == ZIP_OK &&
                 zipWriteInFileInZip(zip, npy.data(), npy.size()) == ZIP_OK &&
                 zipCloseFileInZip(zip) == ZIP_OK;
  }
  if (zipClose(zip, nullptr) != ZIP_OK || !is_written) throw derail::Error("cannot write " + file);
}

}  // namespace trainer
