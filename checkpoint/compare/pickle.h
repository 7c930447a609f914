// Python's pickle format, protocols 2 to 5, read as data. Nothing is imported and nothing is called.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "derail/checkpoint/compare/contents.h"

namespace derail {

struct PickledObject {
  enum class Kind {
    constant,  // None, a truth value or an integer, as `text`.
    real,
    text,
    bytes,
    name,  // Of a class or a function: "module.name".
    sequence,
    set,
    dictionary,
    call,       // What `callee` would have made of `items`.
    reference,  // To something outside the pickle, described by `items[0]`.
  };

  Kind kind = Kind::constant;
  std::string text;
  double real = 0;
  const PickledObject* callee = nullptr;
  std::vector<const PickledObject*> items;
  std::vector<std::pair<const PickledObject*, const PickledObject*>> entries;
  const PickledObject* state = nullptr;
};

class Pickle {
 public:
  static constexpr size_t max_bytes = size_t{64} << 20;

  // Throws an Error unless the bytes are exactly one pickle.
  explicit Pickle(std::string_view bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  // Two pickles of equal values differ in their bytes wherever one shares an object and the other has a
  // copy. This form does not. `as_array` gets a look at each call first.
  Contents flatten(const std::function<std::optional<Array>(const PickledObject&)>& as_array) const;

 private:
  std::deque<PickledObject> objects_;
  const PickledObject* root_ = nullptr;
};

}  // namespace derail
