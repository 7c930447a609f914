// Runs a pickle's instructions, and builds a description of each object in place of the object.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/locale/utf.hpp>
#include <boost/multiprecision/cpp_int.hpp>
#include <charconv>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "derail/checkpoint/formats/pickle.h"

namespace derail::formats {
namespace {

using Kind = PickledObject::Kind;
using Objects = PickledObject::Objects;

constexpr size_t most_objects = 2'000'000;
constexpr size_t most_integer_bytes = size_t{1} << 20;
constexpr size_t most_decimal_bytes = 1024;  // The time to print an integer grows with its square.
constexpr size_t longest_text = size_t{1}
                                << 16;  // A longer one stays in the file. It is most often an array.
constexpr size_t longest_name = 1000;
constexpr size_t item_bytes = 2 * sizeof(void*);  // A vector is up to half empty.
constexpr size_t buffer_bytes = size_t{1} << 14;

[[noreturn]] void refuse() { throw Damaged("its pickle is malformed"); }

// Reads small pieces through a buffer, and passes over large ones.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(std::move(bytes)) {}

  Bytes rest() const { return bytes_.from(position_); }
  uint64_t left() const { return bytes_.size() - position_; }

  Bytes skip(uint64_t size) {
    if (size > left()) throw Damaged("its pickle is cut short");
    position_ += size;
    return bytes_.slice(position_ - size, size);
  }

  // The text is valid until the next call.
  std::string_view take(uint64_t size) {
    if (size > left()) throw Damaged("its pickle is cut short");
    if (position_ + size > start_ + buffer_.size()) {
      // What is left is kept, so that a compressed stream never has to go back.
      buffer_.erase(0, position_ - start_);
      start_ = position_;
      buffer_ += bytes_.from(start_ + buffer_.size()).head(std::max<uint64_t>(size, buffer_bytes));
    }
    position_ += size;
    return std::string_view(buffer_).substr(position_ - size - start_, size);
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

 private:
  Bytes bytes_;
  uint64_t position_ = 0;
  uint64_t start_ = 0;
  std::string buffer_;
};

std::string digits_of(std::string_view bytes) {
  const bool is_negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
  if (bytes.size() <= sizeof(int64_t)) {
    int64_t value = is_negative ? -1 : 0;
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(&value));
    return std::to_string(value);
  }
  const std::vector<unsigned char> high_first(bytes.rbegin(), bytes.rend());
  if (bytes.size() > most_decimal_bytes) return fmt::format("0x{:02x}", fmt::join(high_first, ""));
  boost::multiprecision::cpp_int value = is_negative ? -1 : 0;
  for (const unsigned char byte : high_first) value = value * 256 + byte;
  return value.str();
}

// Protocol 0 writes text as Latin-1, with \uXXXX and \UXXXXXXXX for the rest.
std::string decode_raw_unicode(std::string_view raw) {
  std::string text;
  for (size_t at = 0; at < raw.size(); ++at) {
    uint32_t code = static_cast<unsigned char>(raw[at]);
    if (code == '\\') {
      const std::string_view digits =
          raw.substr(std::min(at + 2, raw.size()), raw.substr(at).starts_with("\\u") ? 4 : 8);
      if (digits.empty() || std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end())
        refuse();
      at += digits.size() + 1;
    }
    boost::locale::utf::utf_traits<char>::encode(code, std::back_inserter(text));
  }
  return text;
}

// Python 2's modules, as the protocols up to 2 name them, NumPy 1's, and those that TorchScript numbers.
std::string current_module(const std::string& module) {
  if (module == "__builtin__") return "builtins";
  if (module == "copy_reg") return "copyreg";
  if (module.starts_with("__torch__.")) return module.substr(0, module.find(".___torch_mangle_"));
  return module.starts_with("numpy.core.") ? "numpy._" + module.substr(module.find('.') + 1) : module;
}

class Machine {
 public:
  Machine(const Bytes& bytes, ReadContext& context) : cursor_(bytes), context_(context) {
    pickle_.spent = {new uint64_t(0), [&context](const uint64_t* spent) {
                       context.refund_scratch(*spent);
                       delete spent;
                     }};
  }

  Pickle run() {
    for (unsigned char code = 0; (code = cursor_.take(1)[0]) != '.';) {
      if (!make_scalar(code) && !make_text_scalar(code) && !make_container(code) && !make_call(code) &&
          !manage(code))
        throw Damaged(fmt::format("its pickle has the unknown instruction {:#x}", code));
      if (std::max({stack_.size(), marks_.size(), memo_.size()}) > most_objects)
        throw TooLarge("its pickle holds too many objects");
    }
    pickle_.root = pop();
    if (!stack_.empty() || !marks_.empty()) refuse();
    find_discarded_calls();
    return std::move(pickle_);
  }

  Bytes rest() const { return cursor_.rest(); }

 private:
  void spend(uint64_t bytes) {
    context_.spend_scratch(bytes);
    *pickle_.spent += bytes;
  }

  // Small numbers and constants are most of a large pickle, and need one object each.
  void push_shared(uint32_t key, const std::function<Value()>& make) {
    if (const auto known = shared_.find(key); known != shared_.end()) return stack_.push_back(known->second);
    push(make());
    shared_[key] = stack_.back();
  }

  std::string line() {
    std::string text;
    for (char letter = 0; (letter = cursor_.take(1)[0]) != '\n'; text += letter) spend(1);
    return text;
  }

  PickledObject& push(Kind kind) {
    spend(sizeof(PickledObject));
    return *stack_.emplace_back(&pickle_.objects.emplace_back(PickledObject{kind}));
  }

  void push(Value value) {
    spend(sizeof(Value) + (value.array ? sizeof(Array) : 0) + value.text.size());
    push(Kind::scalar).value = std::make_shared<const Value>(std::move(value));
  }

  void push_name(const std::string& module, const std::string& name) {
    if (module.size() + name.size() > longest_name)
      throw TooLarge("its pickle has a name of more than 1000 bytes");
    push(literal_value(current_module(module) + "." + name));
  }

  PickledObject& top() {
    if (stack_.empty()) refuse();
    return *stack_.back();
  }

  PickledObject* pop() {
    PickledObject* object = &top();
    stack_.pop_back();
    return object;
  }

  Objects pop_last(size_t count) {
    if (count > stack_.size()) refuse();
    spend(count * item_bytes);
    Objects objects(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return objects;
  }

  Objects pop_marked() {
    if (marks_.empty()) refuse();
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop_last(stack_.size() - mark);
  }

  PickledObject::Additions& additions_to(PickledObject& object) {
    if (object.kind != Kind::call)
      throw Unsupported("its pickle sets the state of something that it has not made");
    spend(object.additions ? item_bytes : 2 * sizeof(PickledObject::Additions));
    if (!object.additions) object.additions = std::make_unique<PickledObject::Additions>();
    return *object.additions;
  }

  void push_long(uint64_t size) {
    if (size > most_integer_bytes) throw TooLarge("its pickle has an integer of more than 1 MiB");
    push(integer_value(digits_of(cursor_.take(size))));
  }

  bool make_scalar(unsigned char code) {
    if (code == 'X' || code == 0x8c || code == 0x8d) {
      const uint64_t size = cursor_.number(code == 'X' ? 4 : code == 0x8c ? 1 : 8);
      push(size > longest_text ? blob_value(cursor_.skip(size))
                               : text_value(std::string(cursor_.take(size))));
    } else if (code == 'B' || code == 'T' || code == 'C' || code == 'U' || code == 0x8e || code == 0x96) {
      const uint64_t size = cursor_.number(code == 'B' || code == 'T' ? 4 : code < 0x80 ? 1 : 8);
      push(blob_value(size > 64 ? cursor_.skip(size) : Bytes::of_string(std::string(cursor_.take(size)))));
    } else if (code == 'N' || code == 0x88 || code == 0x89) {
      push_shared(code << 16,
                  [&] { return code == 'N' ? literal_value("None") : boolean_value(code == 0x88); });
    } else if (code == 'K' || code == 'M') {
      const uint64_t number = cursor_.number(code == 'K' ? 1 : 2);
      push_shared(number, [&] { return integer_value(std::to_string(number)); });
    } else if (code == 'J' || code == 0x8a || code == 0x8b) {
      push_long(code == 'J' ? 4 : cursor_.number(code == 0x8a ? 1 : 4));
    } else if (code == 'G') {
      push(real_value(std::bit_cast<double>(__builtin_bswap64(cursor_.number(8)))));
    } else if (code == 0x93) {
      const Objects parts = pop_last(2);
      if (!parts[0]->value || !parts[1]->value) refuse();
      push_name(parts[0]->value->as_text(), parts[1]->value->as_text());
    } else if (code == 0x97 || code == 0x98 || (code >= 0x82 && code <= 0x84)) {
      throw Unsupported("its pickle refers to buffers or to codes that are kept elsewhere");
    } else {
      return false;
    }
    return true;
  }

  // The instructions whose argument is a line.
  bool make_text_scalar(unsigned char code) {
    if (code == 'c') {
      const std::string module = line();
      push_name(module, line());
    } else if (code == 'I' || code == 'L' || code == 'F') {
      std::string text = line();
      if (code == 'L' && text.ends_with('L')) text.pop_back();
      Value number = text == "00" || text == "01" ? boolean_value(text == "01") : number_or_text(text);
      if (number.kind == Value::Kind::text) refuse();
      push(std::move(number));
    } else if (code == 'V') {
      push(text_value(decode_raw_unicode(line())));
    } else {
      return false;
    }
    return true;
  }

  bool make_container(unsigned char code) {
    if (code == ')' || code == ']' || code == '}' || code == 0x8f) {
      push(code == '}' ? Kind::dictionary : code == 0x8f ? Kind::set : Kind::sequence);
    } else if (code == 't' || code == 'l' || code == 'd' || code == 0x91) {
      Objects items = pop_marked();
      if (code == 'd' && items.size() % 2 != 0) refuse();
      push(code == 'd'    ? Kind::dictionary
           : code == 0x91 ? Kind::set
                          : Kind::sequence)
          .items = std::move(items);
    } else if ((code >= 0x85 && code <= 0x87) || code == 'Q') {
      Objects items = pop_last(code == 'Q' ? 1 : code - 0x84);
      push(code == 'Q' ? Kind::reference : Kind::sequence).items = std::move(items);
    } else if (code == 'a' || code == 'e' || code == 0x90) {
      const Objects items = code == 'a' ? pop_last(1) : pop_marked();
      if (top().kind != Kind::call && top().kind != (code == 0x90 ? Kind::set : Kind::sequence)) refuse();
      top().items.insert(top().items.end(), items.begin(), items.end());
    } else if (code == 's' || code == 'u') {
      const Objects items = code == 's' ? pop_last(2) : pop_marked();
      if (items.size() % 2 != 0 || (top().kind != Kind::dictionary && top().kind != Kind::call)) refuse();
      Objects& entries = top().kind == Kind::dictionary ? top().items : additions_to(top()).entries;
      entries.insert(entries.end(), items.begin(), items.end());
    } else {
      return false;
    }
    return true;
  }

  bool make_call(unsigned char code) {
    if (code == 'R' || code == 0x81 || code == 0x92) {
      const Objects parts = pop_last(code == 0x92 ? 3 : 2);
      if (parts[1]->kind != Kind::sequence) refuse();
      PickledObject& call = push(Kind::call);
      call.callee = parts[0];
      call.arguments = parts[1];
      if (code == 0x92) call.items = {parts[2]};  // Keyword arguments.
    } else if (code == 'b') {
      const PickledObject* state = pop();
      additions_to(top()).states.push_back(state);
      if (const auto& name = top().callee->value;
          name && name->text.ends_with("numpy_pickle.NumpyArrayWrapper")) {
        Bytes rest = cursor_.rest();
        top().value =
            std::make_shared<const Value>(take_joblib_array(pickled_value(*state, context_), rest, context_));
        cursor_.skip(cursor_.left() - rest.size());
      }
    } else {
      return false;
    }
    return true;
  }

  // A state setter is called with the object and its state, and its result is dropped.
  void drop(PickledObject& object) {
    if (object.kind != Kind::call || object.is_update || object.arguments->items.empty() || stack_.empty() ||
        object.arguments->items[0] != &top() || top().kind != Kind::call)
      return;
    object.is_update = true;
    additions_to(top()).states.push_back(&object);
  }

  void get(uint64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) refuse();
    stack_.push_back(found->second);
  }

  uint64_t number_in_line() {
    const Value number = number_or_text(line());
    if (number.kind != Value::Kind::integer) refuse();
    return number.as_integer();
  }

  bool manage(unsigned char code) {
    if (code == 0x80) {
      cursor_.take(1);
    } else if (code == 0x95) {
      if (const uint64_t frame = cursor_.number(8); frame > cursor_.left())
        throw Damaged("its pickle is cut short");
    } else if (code == '(') {
      marks_.push_back(stack_.size());
    } else if (code == '1' || (code == '0' && !marks_.empty() && marks_.back() == stack_.size())) {
      pop_marked();
    } else if (code == '0') {
      drop(*pop());
    } else if (code == '2') {
      stack_.push_back(&top());
    } else if (code == 'q' || code == 'r' || code == 'p' || code == 0x94) {
      const uint64_t key = code == 0x94  ? memo_.size()
                           : code == 'p' ? number_in_line()
                                         : cursor_.number(code == 'q' ? 1 : 4);
      memo_[key] = &top();
    } else if (code == 'h' || code == 'j' || code == 'g') {
      get(code == 'g' ? number_in_line() : cursor_.number(code == 'h' ? 1 : 4));
    } else {
      return false;
    }
    return true;
  }

  void find_discarded_calls() {
    std::unordered_set<const PickledObject*> reached;
    const auto reach_from = [&](const PickledObject* start) {
      for (Objects open = {start}; !open.empty();) {
        const PickledObject* object = open.back();
        open.pop_back();
        if (object == nullptr || object->kind == Kind::scalar || !reached.insert(object).second) continue;
        open.insert(open.end(), {object->callee, object->arguments});
        open.insert(open.end(), object->items.begin(), object->items.end());
        if (!object->additions) continue;
        for (const Objects* more : {&object->additions->entries, &object->additions->states})
          open.insert(open.end(), more->begin(), more->end());
      }
    };
    reach_from(pickle_.root);
    for (auto object = pickle_.objects.rbegin(); object != pickle_.objects.rend(); ++object) {
      if (object->kind != Kind::call || reached.contains(&*object)) continue;
      pickle_.discarded.push_back(&*object);
      reach_from(&*object);
    }
  }

  Cursor cursor_;
  ReadContext& context_;
  Pickle pickle_;
  std::vector<PickledObject*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickledObject*> memo_;
  std::unordered_map<uint32_t, PickledObject*> shared_;
};

}  // namespace

Pickle take_pickle(Bytes& rest, ReadContext& context) {
  Machine machine(rest, context);
  Pickle pickle = machine.run();
  rest = machine.rest();
  return pickle;
}

}  // namespace derail::formats
