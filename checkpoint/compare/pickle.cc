#include "derail/checkpoint/compare/pickle.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "derail/core/error.h"

namespace derail {
namespace {

using Kind = PickledObject::Kind;

constexpr size_t max_objects = 2'000'000;
constexpr size_t max_integer_bytes = size_t{1} << 20;
constexpr size_t max_depth = 200;
constexpr size_t item_bytes = 2 * sizeof(void*);  // A vector is up to half empty.

class Machine {
 public:
  Machine(std::string_view bytes, std::deque<PickledObject>& objects) : rest_(bytes), objects_(objects) {}

  const PickledObject* run() {
    for (unsigned char code = 0; (code = take(1)[0]) != '.';) {
      if (!make_scalar(code) && !make_container(code) && !manage(code))
        throw Error(fmt::format("its pickle has the unknown instruction {:#x}", code));
    }
    if (!rest_.empty()) throw ForeignFormat("there is more after its pickle");
    return pop();
  }

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw Error("its pickle is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

  std::string line() {
    std::string text(take(rest_.find('\n')));
    take(1);
    return text;
  }

  PickledObject& push(Kind kind, std::string_view text = {}) {
    allowance_.spend(sizeof(PickledObject) + text.size());
    return *stack_.emplace_back(&objects_.emplace_back(PickledObject{kind, std::string(text)}));
  }

  PickledObject& top() {
    if (stack_.empty()) throw Error("its pickle is malformed");
    return *stack_.back();
  }

  PickledObject* pop() {
    PickledObject* object = &top();
    stack_.pop_back();
    return object;
  }

  std::vector<const PickledObject*> pop_last(size_t count) {
    if (count > stack_.size()) throw Error("its pickle is malformed");
    allowance_.spend(count * item_bytes);
    std::vector<const PickledObject*> objects(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return objects;
  }

  std::vector<const PickledObject*> pop_marked() {
    if (marks_.empty()) throw Error("its pickle is malformed");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop_last(stack_.size() - mark);
  }

  void push_long(std::string_view bytes) {
    if (bytes.size() > max_integer_bytes) throw Error("its pickle has an integer of more than 1 MiB");
    if (bytes.size() > sizeof(int64_t)) {
      std::string text = "0x";
      for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
        text += fmt::format("{:02x}", static_cast<unsigned char>(*byte));
      push(Kind::constant, text);
      return;
    }
    int64_t value = !bytes.empty() && bytes.back() < 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    push(Kind::constant, std::to_string(value));
  }

  bool make_scalar(unsigned char code) {
    static const std::map<unsigned char, std::pair<Kind, size_t>> strings = {
        {'X', {Kind::text, 4}},  {0x8c, {Kind::text, 1}},  {0x8d, {Kind::text, 8}},
        {'T', {Kind::bytes, 4}}, {'U', {Kind::bytes, 1}},  {'B', {Kind::bytes, 4}},
        {'C', {Kind::bytes, 1}}, {0x8e, {Kind::bytes, 8}}, {0x96, {Kind::bytes, 8}}};
    if (const auto string = strings.find(code); string != strings.end()) {
      push(string->second.first, take(number(string->second.second)));
    } else if (code == 'N' || code == 0x88 || code == 0x89) {
      push(Kind::constant, code == 'N' ? "None" : code == 0x88 ? "True" : "False");
    } else if (code == 'K' || code == 'M') {
      push(Kind::constant, std::to_string(number(code == 'K' ? 1 : 2)));
    } else if (code == 'J' || code == 0x8a || code == 0x8b) {
      push_long(take(code == 'J' ? 4 : number(code == 0x8a ? 1 : 4)));
    } else if (code == 'G') {
      push(Kind::real).real = std::bit_cast<double>(__builtin_bswap64(number(8)));
    } else if (code == 'c') {
      const std::string module = line();
      push(Kind::name, module + "." + line());
    } else if (code == 0x93) {
      const auto parts = pop_last(2);
      push(Kind::name, parts[0]->text.substr(0, 1000) + "." + parts[1]->text.substr(0, 1000));
    } else {
      return false;
    }
    return true;
  }

  bool make_container(unsigned char code) {
    if (code == ')' || code == ']' || code == '}' || code == 0x8f) {
      push(code == '}' ? Kind::dictionary : code == 0x8f ? Kind::set : Kind::sequence);
    } else if (code == 't' || code == 0x91 || (code >= 0x85 && code <= 0x87) || code == 'Q') {
      auto items = code == 't' || code == 0x91 ? pop_marked() : pop_last(code == 'Q' ? 1 : code - 0x84);
      push(code == 0x91  ? Kind::set
           : code == 'Q' ? Kind::reference
                         : Kind::sequence)
          .items = std::move(items);
    } else if (code == 'a' || code == 'e' || code == 0x90) {
      const auto items = code == 'a' ? pop_last(1) : pop_marked();
      top().items.insert(top().items.end(), items.begin(), items.end());
    } else if (code == 's' || code == 'u') {
      const auto items = code == 's' ? pop_last(2) : pop_marked();
      for (size_t index = 0; index + 1 < items.size(); index += 2)
        top().entries.emplace_back(items[index], items[index + 1]);
    } else if (code == 'R' || code == 0x81 || code == 0x92) {
      const auto parts = pop_last(code == 0x92 ? 3 : 2);
      if (parts[1]->items.size() > 1000) throw Error("its pickle has a call with too many arguments");
      allowance_.spend(parts[1]->items.size() * item_bytes);
      PickledObject& call = push(Kind::call);
      call.callee = parts[0];
      call.items = parts[1]->items;
      if (code == 0x92) call.items.push_back(parts[2]);
    } else if (code == 'b') {
      const PickledObject* state = pop();
      top().state = state;
    } else {
      return false;
    }
    return true;
  }

  bool manage(unsigned char code) {
    if (code == 0x80 || code == 0x95) {  // The protocol's number, and a frame's length.
      take(code == 0x80 ? 1 : 8);
    } else if (code == '(') {
      marks_.push_back(stack_.size());
    } else if (code == '0' || code == '1') {
      code == '0' ? pop_last(1) : pop_marked();
    } else if (code == 'q' || code == 'r' || code == 0x94) {
      const uint64_t key = code == 0x94 ? memo_.size() : number(code == 'q' ? 1 : 4);
      memo_[key] = &top();
    } else if (code == 'h' || code == 'j') {
      const auto found = memo_.find(number(code == 'h' ? 1 : 4));
      if (found == memo_.end()) throw Error("its pickle is malformed");
      stack_.push_back(found->second);
    } else {
      return false;
    }
    if (std::max({stack_.size(), marks_.size(), memo_.size()}) > max_objects)
      throw Error("its pickle holds too many objects");
    return true;
  }

  std::string_view rest_;
  Allowance allowance_;
  std::deque<PickledObject>& objects_;
  std::vector<PickledObject*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickledObject*> memo_;
};

class Flattener {
 public:
  explicit Flattener(const std::function<std::optional<Array>(const PickledObject&)>& as_array)
      : as_array_(as_array) {}

  void add(const PickledObject& object, const std::string& name) {
    allowance_.spend(Allowance::entry_bytes + name.size() + object.text.size());
    if (path_.size() > max_depth) throw Error("its pickle is too deeply nested");
    if (const auto outer = std::find(path_.begin(), path_.end(), &object); outer != path_.end()) {
      return set(name, fmt::format("the object {} levels up", path_.end() - outer));
    }
    if (const auto array = object.kind == Kind::call ? as_array_(object) : std::nullopt) {
      // Its reader keeps the shape, the strides and the storage's place.
      allowance_.spend(2 * Allowance::entry_bytes + 3 * sizeof(int64_t) * array->shape.size());
      return set(name, *array);
    }
    if (object.kind == Kind::real) return set(name, object.real);
    if (object.kind == Kind::text) return set(name, "'" + object.text + "'");
    if (object.kind == Kind::constant || object.kind == Kind::name) return set(name, object.text);
    if (object.kind == Kind::bytes) {
      const auto bytes = std::make_shared<const std::string>(object.text);
      return set(
          name, Array{ElementType::u8, {std::ssize(*bytes)}, [bytes] { return memory_reader(bytes); }, true});
    }
    path_.push_back(&object);
    add_parts(object, name);
    path_.pop_back();
  }

  Contents take() { return std::move(contents_); }

 private:
  void set(std::string name, Value value) {
    if (name.empty()) name = "the value";
    if (!contents_.emplace(name, std::move(value)).second)
      throw Error("its pickle has two values named " + name);
  }

  void add_parts(const PickledObject& object, const std::string& name) {
    const auto part = [&](const std::string& key) { return name.empty() ? key : name + "/" + key; };
    if (object.callee != nullptr) add(*object.callee, part("<type>"));
    if (object.state != nullptr) add(*object.state, part("<state>"));
    if (object.callee == nullptr && object.items.empty() && object.entries.empty()) set(name, "empty");
    // The order of a set changes with the interpreter's hash seed. Protocol 2 writes one as set([...]).
    std::vector<const PickledObject*> items = object.items;
    const bool is_set_call =
        object.callee != nullptr && items.size() == 1 &&
        (object.callee->text.ends_with(".set") || object.callee->text.ends_with(".frozenset"));
    if (is_set_call) items = object.items[0]->items;
    if (is_set_call || object.kind == Kind::set) {
      // Sorting reads the texts many times, so a set that is too large has to be refused before.
      Allowance trial = allowance_;
      for (const PickledObject* item : items) trial.spend(Allowance::entry_bytes + item->text.size());
      std::stable_sort(items.begin(), items.end(),
                       [](auto* left, auto* right) { return left->text < right->text; });
    }
    for (size_t index = 0; index < items.size(); ++index)
      add(*items[index], fmt::format("{}[{}]", name, index));
    for (size_t index = 0; index < object.entries.size(); ++index) {
      const auto [key, value] = object.entries[index];
      const bool is_simple = key->kind == Kind::text || key->kind == Kind::constant;
      if (!is_simple) add(*key, part(fmt::format("<key {}>", index)));
      add(*value, part(is_simple ? key->text : fmt::format("<value {}>", index)));
    }
  }

  const std::function<std::optional<Array>(const PickledObject&)>& as_array_;
  Contents contents_;
  std::vector<const PickledObject*> path_;
  Allowance allowance_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes) : root_(Machine(bytes, objects_).run()) {}

Contents Pickle::flatten(const std::function<std::optional<Array>(const PickledObject&)>& as_array) const {
  Flattener flattener(as_array);
  flattener.add(*root_, "");
  return flattener.take();
}

Contents read_pickle(const Path& file) {
  return Pickle(read_file(file, Pickle::max_bytes)).flatten([](const PickledObject&) {
    return std::nullopt;
  });
}

}  // namespace derail
