#include "derail/checkpoint/compare/tree_diff.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "derail/checkpoint/compare/leaf_diff.h"

namespace derail {
namespace {

using formats::Key;
using formats::Value;

// "optimizer.state.0.exp_avg", "losses[3]", "dense.@units".
struct Name {
  std::string text;
  std::string released;     // As release 1 spelt it.
  bool is_in_rows = false;  // Both sides have a list that it lies in.

  std::string shown() const { return text.empty() || text[0] == '[' ? "value" + text : text; }

  Name below(const Value& parent, size_t index, bool needs_released) const {
    const Key& key = parent.entries[index].key;
    const std::string part = key.kind == Key::Kind::position
                                 ? fmt::format("[{}]", key.text.empty() ? std::to_string(index) : key.text)
                                 : (key.kind == Key::Kind::attribute ? "@" : "") + key.text;
    Name name{text, needs_released ? released_below(parent, key, part) : "", is_in_rows};
    if (key.kind == Key::Kind::content) return name;
    if (key.kind != Key::Kind::position && !text.empty()) name.text += '.';
    name.text += part.empty() ? "''" : part;
    return name;
  }

  std::string released_below(const Value& parent, const Key& key, const std::string& part) const {
    if (parent.spelling == Value::Spelling::json) {
      const std::string above = released.empty() ? "$" : released;
      if (key.kind == Key::Kind::position) return above + part;
      return above + "." +
             (part.find_first_of(".[\"") == std::string::npos ? part : fmt::format("{:?}", part));
    }
    if (part.empty()) return released;
    const bool needs_slash = !released.empty() && key.kind != Key::Kind::position;
    return released + (needs_slash ? "/" : "") + part +
           (parent.spelling == Value::Spelling::npz ? ".npy" : "");
  }
};

bool is_leaf(const Value& value) { return value.entries.empty(); }

class TreeWalk {
 public:
  TreeWalk(const CompareRules& rules, const LeafVisitor& visit)
      : rules_(rules),
        visit_(visit),
        has_globs_(!rules.ignore.empty() || !rules.whole_names.empty()),
        root_rules_(rules) {
    // A glob such as "val*" is not meant for the name that stands in where a file's value has none.
    std::erase_if(root_rules_.ignore, [](const std::string& glob) {
      return !glob.starts_with("value\\[") && !glob.starts_with("value[");
    });
  }

  size_t ignored() const { return ignored_; }

  void compare(const Name& name, const Value& expected, const Value& actual) {
    const bool is_unknown = expected.kind == Value::Kind::unknown || actual.kind == Value::Kind::unknown;
    if (is_unknown || (is_leaf(expected) && is_leaf(actual))) return compare_leaf(name, expected, actual);
    if (expected.kind != actual.kind) {
      add_alone(name, expected, "is missing");
      return add_alone(name, actual, "is extra");
    }
    if (expected.kind == Value::Kind::list) return compare_lists(name, expected, actual);
    compare_maps(name, expected, actual);
  }

 private:
  Name below(const Name& name, const Value& parent, size_t index) const {
    return name.below(parent, index, has_globs_);
  }

  bool skips(const Name& name) {
    const bool is_ignored = has_globs_ && (root_rules_.ignores(name.shown()) ||
                                           (!name.text.empty() && rules_.ignores(name.text)) ||
                                           (!name.released.empty() && rules_.ignores(name.released)));
    ignored_ += is_ignored ? 1 : 0;
    return is_ignored;
  }

  void add_text(const std::string& name, std::string detail) {
    visit_({name, ValueKind::text, Likeness::different, false, std::move(detail)}, nullptr);
  }

  void compare_leaf(const Name& name, const Value& expected, const Value& actual) {
    if (skips(name)) return;
    if (&expected == &actual) return visit_(describe_leaf(name.shown(), expected), nullptr);
    visit_(compare_leaves(name.shown(), expected, actual, rules_.tolerance), nullptr);
    if (expected.kind != Value::Kind::array || actual.kind != Value::Kind::array ||
        expected.array->flags == actual.array->flags || skips({name.shown() + ".<flags>"}))
      return;
    add_text(name.shown() + ".<flags>", fmt::format("{} has the flags '{}' instead of '{}'", name.shown(),
                                                    actual.array->flags, expected.array->flags));
  }

  void add_alone(const Name& name, const Value& value, const std::string& what) {
    for (size_t index = 0; index < value.entries.size(); ++index)
      add_alone(below(name, value, index), value.entries[index].value, what);
    if (!is_leaf(value) || skips(name)) return;
    ComparedValue leaf = describe_leaf(name.shown(), value);
    leaf.likeness = Likeness::different;
    leaf.detail = leaf.name + " " + what;
    leaf.is_resized = true;
    leaf.is_absent = !name.is_in_rows;
    leaf.is_extra = what.starts_with("is extra");
    visit_(std::move(leaf), &value);
  }

  void compare_lists(Name name, const Value& expected, const Value& actual) {
    name.is_in_rows = true;
    for (size_t index = 0; index < std::max(expected.entries.size(), actual.entries.size()); ++index) {
      if (index >= expected.entries.size()) {
        add_alone(below(name, actual, index), actual.entries[index].value, "is extra");
      } else if (index >= actual.entries.size()) {
        add_alone(below(name, expected, index), expected.entries[index].value, "is missing");
      } else {
        compare(below(name, expected, index), expected.entries[index].value, actual.entries[index].value);
      }
    }
  }

  void compare_maps(const Name& name, const Value& expected, const Value& actual) {
    std::map<std::reference_wrapper<const Key>, size_t, std::less<Key>> unmatched;
    for (size_t index = 0; index < actual.entries.size(); ++index)
      unmatched.emplace(actual.entries[index].key, index);
    size_t last_match = 0;
    bool is_in_order = true;
    for (size_t index = 0; index < expected.entries.size(); ++index) {
      const auto& [key, value] = expected.entries[index];
      if (const auto match = unmatched.extract(key)) {
        is_in_order = is_in_order && std::exchange(last_match, match.mapped()) <= match.mapped();
        compare(below(name, expected, index), value, actual.entries[match.mapped()].value);
        continue;
      }
      const Key retyped{key.kind == Key::Kind::text ? Key::Kind::literal : Key::Kind::text, key.text};
      add_alone(below(name, expected, index), value,
                !unmatched.contains(retyped) ? "is missing"
                : key.kind == Key::Kind::text
                    ? fmt::format("is missing: the key '{0}' has become {0}", key.text)
                    : fmt::format("is missing: the key {0} has become '{0}'", key.text));
    }
    for (const auto& [key, index] : unmatched)
      add_alone(below(name, actual, index), actual.entries[index].value, "is extra");
    if (expected.is_ordered && actual.is_ordered && !is_in_order &&
        !skips({name.shown() + ".<order>", name.released}))
      add_text(name.shown() + ".<order>", name.shown() + " has its keys in another order");
  }

  const CompareRules& rules_;
  const LeafVisitor& visit_;
  bool has_globs_;
  CompareRules root_rules_;
  size_t ignored_ = 0;
};

}  // namespace

size_t compare_trees(const Value& expected, const Value& actual, const CompareRules& rules,
                     const LeafVisitor& visit) {
  TreeWalk walk(rules, visit);
  walk.compare({}, expected, actual);
  return walk.ignored();
}

}  // namespace derail
