// The formats of derail-unpack. Each reads the file on the standard input, and finishes the output.
#pragma once

#include "derail/checkpoint/unpack/output.h"

namespace derail::formats {

uint64_t input_size();

void unpack_compressed(Output& output);
void unpack_hdf5(Output& output);
void unpack_sqlite(Output& output);
void unpack_table(Output& output);  // LevelDB's sorted table, which TensorFlow's index is.
void unpack_tar(Output& output);

// Replaces the standard input with a copy to which the log or the journal has been applied. Those are the
// descriptors from 3 on, and `suffixes` are the ends of their names.
void recover_sqlite(const std::vector<std::string>& suffixes);

// From here on, the process and all that it starts cannot change a file that is not open yet, reach the
// network, or signal another process.
void confine();

}  // namespace derail::formats
