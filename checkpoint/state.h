// The memory that makes up a training run: weights, optimizer, random state, position in the data.
//
// A State only points at that memory, which must stay in place for as long as the State is used.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "derail/checkpoint/errors.h"
#include "derail/checkpoint/safetensors.h"
#include "derail/core/files.h"

namespace derail {

// The tensors of a State at one moment. It can be moved but not copied, because the views point into it.
struct Snapshot {
  Snapshot() = default;
  Snapshot(Snapshot&&) noexcept = default;
  Snapshot& operator=(Snapshot&&) = default;
  ~Snapshot() = default;

  // Copies the tensors that still point at the live memory, reusing the buffers of an earlier snapshot.
  void detach(Snapshot earlier);

  std::vector<TensorView> tensors;
  std::deque<std::string> encoded;
  std::vector<std::string> copies;
};

class State {
 public:
  // The name tells apart models whose tensors happen to have the same shapes.
  explicit State(std::string model) : model_(std::move(model)) {}
  const std::string& model() const { return model_; }

  // Promises that every rank holds the same state, so that any number of ranks may restore it.
  void declare_replicated() { is_replicated_ = true; }
  bool is_replicated() const { return is_replicated_; }

  // Each throws an Error if the name is taken or the shape does not fit.
  void add(const std::string& name, ElementType type, Shape shape, std::span<char> bytes);

  template <typename Number>
  void add(const std::string& name, std::span<Number> values, Shape shape = {}) {
    if (shape.empty()) shape = {static_cast<int64_t>(values.size())};
    add(name, element_type_of<Number>(), std::move(shape),
        {reinterpret_cast<char*>(values.data()), values.size_bytes()});
  }

  template <typename Number>
  void add_scalar(const std::string& name, Number& value) {
    add(name, element_type_of<Number>(), {}, {reinterpret_cast<char*>(&value), sizeof(value)});
  }

  // For state of varying size. It is stored as a tensor of bytes.
  void add_encoded(const std::string& name, std::function<std::string()> encode,
                   std::function<void(const std::string&)> decode);

  // For anything with << and >>, such as the engines and distributions of <random>.
  template <typename Object>
  void add_streamed(const std::string& name, Object& object) {
    add_encoded(
        name, [&object] { return (std::ostringstream() << object).str(); },
        [&object, name](const std::string& text) {
          if (!(std::istringstream(text) >> object)) throw StateMismatch("cannot decode " + name);
        });
  }

  // Points at the live memory until it is detached.
  Snapshot snapshot() const;

  // Throws a StateMismatch unless the safetensors file holds exactly these tensors.
  void check_fits(const Path& file) const;

  // Checks before it changes anything. After an error in reading, the memory is in part overwritten.
  void load(const Path& file) const;

 private:
  struct Entry {
    ElementType type = ElementType::u8;
    Shape shape;
    std::span<char> bytes;
    std::function<std::string()> encode;
    std::function<void(const std::string&)> decode;
  };

  void insert(const std::string& name, Entry entry);
  std::map<std::string, StoredTensor> fitting_index(int fd, const Path& file) const;

  std::string model_;
  std::map<std::string, Entry> entries_;
  bool is_replicated_ = false;
};

}  // namespace derail
