#include "derail/scenarios/spec/matrix.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

using NodePointer = std::shared_ptr<const Node>;

constexpr size_t most_variants = 1024;
constexpr size_t most_axes = 64;
constexpr size_t most_weight = size_t{64} << 20;  // Of all variants together.
constexpr std::string_view matrix_prefix = "$matrix.";

struct Choice {
  std::string label;
  NodePointer value;
};
struct Axis {
  std::string name;
  std::vector<Choice> choices;
};

bool uses_matrix(const Node& node) {
  return node.text.find(matrix_prefix) != std::string::npos ||
         std::ranges::any_of(node.items, [](const auto& item) { return uses_matrix(*item); }) ||
         std::ranges::any_of(node.members,
                             [](const Node::Member& member) { return uses_matrix(*member.value); });
}

// A list of plain values, or a map from a label to any value.
Axis read_axis(const Field& field, const Node& node) {
  static const Pattern valid_name(R"(^\w+$)");
  if (!valid_name.is_found_in(field.key()) || field.key() == "because")
    field.refuse("an axis is named with letters, digits and _, and not 'because'");
  if (uses_matrix(node)) field.refuse("the values of an axis cannot use $matrix");
  Axis axis{field.key()};

  for (const Node::Member& member : node.members) axis.choices.push_back({member.key, member.value});
  for (const NodePointer& item : node.items) {
    if (item->kind != Node::Kind::scalar)
      field.refuse("to vary a list or a map, give each value a name: {plain: [], fast: [--fast]}");
    if (std::ranges::any_of(axis.choices, [&](const Choice& other) { return other.label == item->text; }))
      field.refuse(fmt::format("'{}' is given twice", item->text));
    axis.choices.push_back({item->text, item});
    if (axis.choices.size() > most_variants) break;
  }
  if (axis.choices.empty()) field.refuse("give a list of values");
  return axis;
}

// Puts one variant's values in place of each $matrix.NAME.
class Substitution {
 public:
  Substitution(const Path& file, const std::vector<Axis>& axes,
               const std::map<std::string, const Choice*>& chosen, std::set<std::string>& used,
               size_t& weight)
      : file_(file), axes_(axes), chosen_(chosen), used_(used), weight_(weight) {}

  NodePointer fill(const NodePointer& node) {
    add_weight(*node, Node::own_weight + node->text.size());
    if (node->kind == Node::Kind::scalar) return fill_text(node);
    Node filled{node->kind, node->line};
    for (const Node::Member& member : node->members) {
      add_weight(*node, Node::own_weight + member.key.size());
      filled.members.push_back({member.key, member.line, fill(member.value)});
    }
    for (const NodePointer& item : node->items) {
      const NodePointer value = fill(item);
      // A list that takes the place of an item stands for its own items.
      if (item->kind == Node::Kind::scalar && value->kind != Node::Kind::scalar &&
          value->kind != Node::Kind::map) {
        filled.items.insert(filled.items.end(), value->items.begin(), value->items.end());
      } else {
        filled.items.push_back(value);
      }
    }
    return std::make_shared<const Node>(std::move(filled));
  }

  void add_weight(const Node& node, size_t weight) {
    if ((weight_ += weight) > most_weight)
      refuse(node, "with its matrix expanded, this is larger than 64 MiB");
  }

 private:
  [[noreturn]] void refuse(const Node& node, const std::string& cause) const {
    Field(file_, node, "", node.line).refuse(cause);
  }

  static std::string take_word(std::string_view& text) {
    const auto end =
        std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; });
    std::string word(text.begin(), end);
    text.remove_prefix(word.size());
    return word;
  }

  // A key may be missing from some of an axis's values. Missing from all, it is a mistake.
  void check_key(const Node& node, const std::string& name, const std::string& key) const {
    std::vector<std::string> keys;
    for (const Axis& axis : axes_) {
      if (axis.name != name) continue;
      for (const Choice& choice : axis.choices) {
        if (choice.value->find(key)) return;
        for (const Node::Member& member : choice.value->members) keys.push_back(member.key);
      }
    }
    refuse(node, fmt::format("no value of '{}' has the key '{}'.{}", name, key, suggest(key, keys)));
  }

  // "axis", or "axis.key" if the value is a map.
  NodePointer take_value(const Node& node, std::string_view& text) {
    const std::string name = take_word(text);
    if (!chosen_.contains(name)) {
      std::vector<std::string> names;
      for (const auto& [known, choice] : chosen_) names.push_back(known);
      refuse(node, fmt::format("the matrix has no '{}'.{}", name, suggest(name, names)));
    }
    used_.insert(name);
    NodePointer value = chosen_.at(name)->value;
    if (value->kind == Node::Kind::map && text.starts_with('.')) {
      text.remove_prefix(1);
      const std::string key = take_word(text);
      value = value->find(key);
      if (!value) check_key(node, name, key);
    }
    if (!value) return std::make_shared<const Node>(Node{Node::Kind::null, node.line});
    add_weight(node, value->weight);
    return value;
  }

  NodePointer fill_text(const NodePointer& node) {
    std::string_view rest = node->text;
    if (rest.find(matrix_prefix) == std::string_view::npos) return node;
    Node filled{Node::Kind::scalar, node->line};
    for (size_t at = 0; (at = rest.find(matrix_prefix)) != std::string_view::npos;) {
      const bool is_first = at == 0 && rest.size() == node->text.size();
      filled.text += rest.substr(0, at);
      rest.remove_prefix(at + matrix_prefix.size());
      NodePointer value = take_value(*node, rest);
      if (is_first && rest.empty()) return value;
      if (value->kind == Node::Kind::list || value->kind == Node::Kind::map)
        refuse(*node, "a list or a map cannot stand within text");
      filled.text += value->text;
    }
    filled.text += rest;
    return std::make_shared<const Node>(std::move(filled));
  }

  const Path& file_;
  const std::vector<Axis>& axes_;

  const std::map<std::string, const Choice*>& chosen_;
  std::set<std::string>& used_;
  size_t& weight_;
};

std::string reason_to_skip(const Field& skips, const std::vector<Axis>& axes,
                           const std::map<std::string, const Choice*>& chosen) {
  std::vector<std::string> keys = {"because"};
  std::map<std::string, std::vector<std::string>> all_labels;
  for (const Axis& axis : axes) {
    keys.push_back(axis.name);
    for (const Choice& choice : axis.choices) all_labels[axis.name].push_back(choice.label);
  }
  std::string reason;
  for (const Field& skip : skips.items()) {
    skip.allow(keys);
    bool applies = true;
    for (const Axis& axis : axes) {
      const auto wanted = skip.find(axis.name);
      if (!wanted) continue;
      const std::vector<std::string>& labels = all_labels[axis.name];
      bool is_listed = false;
      for (const Field& item : wanted->items())
        is_listed = labels[item.one_of(labels)] == chosen.at(axis.name)->label || is_listed;
      applies = applies && is_listed;
    }
    const Field because = skip.get("because");
    if (trim(because.text()).empty()) because.refuse("give a reason");
    if (applies && reason.empty()) reason = because.text();
  }
  return reason;
}

}  // namespace

std::vector<Variant> expand_matrix(const Path& file, const NodePointer& document) {
  const Field top(file, *document, "", document->line);
  const auto matrix = top.is_map() ? top.find("matrix") : std::nullopt;
  const auto skips = top.is_map() ? top.find("skip") : std::nullopt;
  if (!matrix && !skips) return {{"", "", document}};
  std::vector<Axis> axes;
  size_t count = 1;
  for (const Field& field : matrix ? matrix->members() : std::vector<Field>()) {
    if (axes.size() == most_axes) field.refuse(fmt::format("a matrix has at most {} axes", most_axes));
    count *= axes.emplace_back(read_axis(field, *document->find("matrix")->find(field.key()))).choices.size();
    if (count > most_variants) field.refuse(fmt::format("a matrix has at most {} variants", most_variants));
  }
  Node body = *document;
  std::erase_if(body.members, [](const Node::Member& member) {
    return member.key == "matrix" || member.key == "skip" || member.key.starts_with("x-");
  });
  const auto pattern = std::make_shared<const Node>(std::move(body));

  std::vector<Variant> variants;
  std::set<std::string> used;
  size_t weight = 0;
  for (size_t number = 0; number < count; ++number) {
    std::map<std::string, const Choice*> chosen;
    std::vector<std::string> labels;
    for (size_t stride = count; const Axis& axis : axes) {
      stride /= axis.choices.size();
      const Choice* choice = chosen[axis.name] = &axis.choices[number / stride % axis.choices.size()];
      labels.push_back(fmt::format("{}={}", axis.name, choice->label));
    }
    const std::string label = labels.empty() ? "" : fmt::format("[{}]", join(labels, ","));
    Substitution substitution(file, axes, chosen, used, weight);
    substitution.add_weight(*document, label.size() + (skips ? document->find("skip")->weight : 0));
    variants.push_back(
        {label, skips ? reason_to_skip(*skips, axes, chosen) : "", substitution.fill(pattern)});
  }
  // Otherwise the same thing would pass several times, under names that promise more.
  for (const Axis& axis : axes) {
    if (matrix && !used.contains(axis.name))
      matrix->get(axis.name).refuse(fmt::format("nothing uses $matrix.{}", axis.name));
  }
  return variants;
}

}  // namespace derail
