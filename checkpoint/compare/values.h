// Two files as a list of values, each with what kind of value it is and whether it differs. That is what
// tells training state from the records beside it.
#pragma once

#include "derail/checkpoint/compare/compare.h"

namespace derail {

enum class ValueKind {
  tensor,  // Also a list of floating-point numbers.
  bytes,   // Binary data that derail cannot read, and which may hold tensors.
  bits,    // Unsigned or plain integers in a row, as random generators keep.
  real,    // A single floating-point number.
  integer,
  text,
  lines,  // A whole text file.
};

struct ComparedValue {
  std::string name;  // Within its file. Empty if the value is the whole file.
  ValueKind kind = ValueKind::bytes;
  Likeness likeness = Likeness::identical;
  bool is_resized = false;  // It is missing or extra, or has another length.
  std::string detail;
  double number = 0;  // The expected value of a single number.

  size_t length = 0;       // Of the expected text, list or tensor.
  bool is_absent = false;  // One side has nothing of that name, as opposed to fewer rows.
  bool is_extra = false;
  bool names_another_save = false;  // A path that differs only in the numbers of its last part.
  bool is_array = false;            // As opposed to a list of numbers.
  double distance = 0;              // The least tolerance that its finite floating-point numbers meet.

  bool differs() const { return likeness > Likeness::close; }
  bool may_hold_weights() const { return kind == ValueKind::tensor || kind == ValueKind::bytes; }
};

// Every value of the two files or folders that is not ignored. The numbers of a list count as one value.
std::vector<ComparedValue> compare_each_value(const Path& expected, const Path& actual,
                                              const CompareRules& rules);

// "all 148 model tensors are equal; 296 under optimizer.state differ". Empty unless one of several differs.
std::string summarize_tensors(const std::vector<ComparedValue>& values);

// The files and folders beside it whose values count as its own, as the shards that an index describes do.
std::vector<Path> parts_of(const Path& file);

// A glob for `ignore` that matches this value, in every row of the lists that it lies in.
std::string glob_for_value(const std::string& name);

}  // namespace derail
