// The calls with which NumPy, JAX and joblib put arrays into pickles.
#include <algorithm>
#include <numeric>

#include "derail/checkpoint/formats/numpy.h"
#include "derail/checkpoint/formats/pickle.h"

namespace derail::formats {
namespace {

// The state is (version, shape, dtype, is column-major, data). Objects are listed in row-major order.
Value array_from_state(const Value& state, ReadContext& context) {
  const NumpyType type = numpy_type_from_pickle(state.at(2));
  if (!type.has_objects)
    return dense_numpy_array(type, state.at(1).as_shape(), state.at(3).is("True"), state.at(4).as_bytes(),
                             context);
  std::vector<Entry> entries = {
      {{Key::Kind::detail, "<shape>"}, literal_value(fingerprint(state.at(1)).value_or(""))}};
  if (const Value& fields = state.at(2).at("<state>").at(4); !fields.is("None"))
    entries.push_back({{Key::Kind::detail, "<fields>"}, literal_value(fingerprint(fields).value_or(""))});
  entries.push_back({{Key::Kind::content}, state.at(1).entries.empty() ? state.at(4).at(0) : state.at(4)});
  return map_value(std::move(entries));
}

// _frombuffer(data, dtype, shape, order). With "K", the shape is the one in memory, and the axes' order
// follows.
Value array_from_buffer(const std::vector<Value>& arguments, ReadContext& context) {
  const NumpyType type = numpy_type_from_pickle(arguments[1]);
  const Shape stored = arguments[2].as_shape();
  const Bytes& bytes = arguments[0].as_bytes();
  Value array = dense_numpy_array(type, stored, arguments[3].as_text() == "F", bytes, context);
  if (arguments.size() == 4 || arguments[4].is("None")) return array;
  const Shape axes = arguments[4].as_shape();
  Shape all_axes(stored.size());
  std::iota(all_axes.begin(), all_axes.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), all_axes.begin(), all_axes.end()))
    throw Damaged("an array has an invalid order of axes");
  const Shape stored_strides = row_major_strides(type.dtype.width, stored);
  Shape shape;
  Shape strides;
  for (const int64_t axis : axes) {
    shape.push_back(stored[axis]);
    strides.push_back(stored_strides[axis]);
  }
  return numpy_array(type, shape, strides, bytes, context);
}

Value of_class(const Value& name, Value array) {
  if (name.is("numpy.ndarray")) return array;
  std::vector<Entry> entries = {{{Key::Kind::detail, "<type>"}, name}};
  entries.push_back({{Key::Kind::content}, std::move(array)});
  return map_value(std::move(entries));
}

// The state of an array is followed by the mask, which has the same layout, and the fill value.
Value masked_array_from_state(const Value& state, ReadContext& context) {
  Value mask = blob_value(state.at(5).as_bytes());  // That of records has a flag for each field.
  if (state.at(2).at("<state>").at(3).is("None"))
    mask = dense_numpy_array({dtype_named("bool")}, state.at(1).as_shape(), state.at(3).is("True"),
                             mask.as_bytes(), context);
  return map_value({{{Key::Kind::content}, array_from_state(state, context)},
                    {{Key::Kind::detail, "<mask>"}, std::move(mask)},
                    {{Key::Kind::detail, "<fill value>"}, state.at(6)}});
}

std::optional<Value> rebuild(const PickledCall& call, ReadContext& context) {
  const std::vector<Value>& arguments = call.arguments;
  if (call.state) {
    if (call.callee == "numpy.ma.core._mareconstruct" && arguments.size() == 4 &&
        arguments[1].is("numpy.ndarray") && call.state->entries.size() == 7)
      return of_class(arguments[0], masked_array_from_state(*call.state, context));
    if (call.callee != "numpy._core.multiarray._reconstruct" || arguments.size() != 3 ||
        call.state->entries.size() != 5)
      return std::nullopt;
    return of_class(arguments[0], array_from_state(*call.state, context));
  }
  if (call.callee == "numpy._core.numeric._frombuffer" && (arguments.size() == 4 || arguments.size() == 5))
    return array_from_buffer(arguments, context);
  if (call.callee == "numpy._core.multiarray.scalar" && arguments.size() == 2 &&
      arguments[1].kind == Value::Kind::blob)
    return dense_numpy_array(numpy_type_from_pickle(arguments[0]), {}, false, arguments[1].as_bytes(),
                             context);
  // (NumPy's function, its arguments, NumPy's state, JAX's own state).
  if (call.callee == "jax._src.array._reconstruct_array" && arguments.size() == 4) {
    Value value = array_from_state(arguments[2], context);
    Array array = value.as_array();
    if (arguments[3].at("weak_type").is("True")) array.flags = "weak_type";
    return array_value(std::move(array));
  }
  return std::nullopt;
}

}  // namespace

std::optional<Value> rebuild_numpy(const PickledCall& call, ReadContext& context) {
  try {
    return rebuild(call, context);
  } catch (const Unsupported& error) {
    return unknown_value(error.what());
  }
}

Value take_joblib_array(const Value& description, Bytes& rest, ReadContext& context) {
  const NumpyType type = numpy_type_from_pickle(description.at("dtype"));
  if (type.has_objects) {
    const ReadContext::Nested nested(context);
    return pickled_value(take_pickle(rest, context), context);
  }
  if (const Value* alignment = description.find("numpy_array_alignment_bytes");
      alignment != nullptr && !alignment->is("None"))
    rest = rest.from(1 + rest.little_endian(0, 1));
  const Shape shape = description.at("shape").as_shape();
  const Bytes data = rest.slice(0, size_in_bytes(type.dtype.width, shape));
  rest = rest.from(data.size());
  return of_class(description.at("subclass"),
                  dense_numpy_array(type, shape, description.at("order").as_text() == "F", data, context));
}

}  // namespace derail::formats
