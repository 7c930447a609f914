// Python's pickle format, read as data. Nothing is imported and nothing is called.
#pragma once

#include <deque>

#include "derail/checkpoint/formats/reader.h"

namespace derail::formats {

struct PickledObject {
  enum class Kind : uint8_t {
    scalar,  // It is `value`. So is the name of a class or a function, as a literal.
    sequence,
    set,
    dictionary,
    call,       // What `callee` would have made of `arguments`.
    reference,  // To something outside the pickle, described by `items[0]`.
  };
  using Objects = std::vector<const PickledObject*>;

  Kind kind = Kind::scalar;
  bool is_update = false;  // A call that was made only to change its first argument.
  std::shared_ptr<const Value> value;
  const PickledObject* callee = nullptr;
  const PickledObject* arguments = nullptr;  // A sequence.
  Objects items;                             // A dictionary's keys and values alternate.
  struct Additions {
    Objects entries;  // As a dictionary's items.
    Objects states;   // What BUILD has set, and updates.
  };
  std::unique_ptr<Additions> additions;  // To the result of a call.
};

struct Pickle {
  std::shared_ptr<uint64_t> spent;  // Scratch bytes charged to the ReadContext, refunded on destruction.
  std::deque<PickledObject> objects;
  const PickledObject* root = nullptr;
  PickledObject::Objects discarded;  // Calls whose results the root does not hold. They may have had effects.
};

// Takes one pickle from the front of `rest`, with the arrays that joblib puts between its instructions.
Pickle take_pickle(Bytes& rest, ReadContext& context);

// Gives the value of a reference from its description, or nothing to leave it as it is.
using ReferenceResolver = std::function<std::optional<Value>(const Value&)>;

// Two pickles of equal values differ in their bytes wherever one shares an object and the other has a copy.
// Their values do not. An object becomes a map of its "<type>", its arguments, its items and its state.
Value pickled_value(const Pickle& pickle, ReadContext& context, const ReferenceResolver& resolve = {});
Value pickled_value(const PickledObject& object, ReadContext& context);

// A call in a pickle. The rebuilders know the calls that stand for arrays, and give nothing for any other.
struct PickledCall {
  std::string callee;
  std::vector<Value> arguments;
  std::optional<Value> state;
};

std::optional<Value> rebuild_numpy(const PickledCall& call, ReadContext& context);
std::optional<Value> rebuild_torch(const PickledCall& call, ReadContext& context);

// Takes the array that follows joblib's description of it.
Value take_joblib_array(const Value& description, Bytes& rest, ReadContext& context);

}  // namespace derail::formats
