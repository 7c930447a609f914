#include "derail/scenarios/spec/document.h"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "derail/core/error.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

using NodePointer = std::shared_ptr<const Node>;

constexpr size_t max_file_bytes = size_t{1} << 20;
constexpr size_t max_weight = size_t{4} << 20;
constexpr size_t max_depth = 32;

[[noreturn]] void refuse(int line, const std::string& cause) {
  YAML::Mark mark;
  mark.line = line - 1;
  throw YAML::ParserException(mark, cause);
}

// yaml-cpp's own tree keeps the last of two equal keys in silence, and expands aliases without limit.
class TreeBuilder : public YAML::EventHandler {
 public:
  NodePointer take_root() { return std::exchange(root_, nullptr); }
  bool has_seen_map_under(const std::string& key) const { return keys_of_maps_.contains(key); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({Node::Kind::null, mark.line + 1}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) refuse(mark.line + 1, "an alias cannot stand inside what it refers to");
    attach(anchors_[anchor]);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    if (text.find('\0') != std::string::npos) refuse(mark.line + 1, "text cannot hold a NUL character");
    add({.kind = Node::Kind::scalar,
         .line = mark.line + 1,
         .text = text,
         .weight = Node::own_weight + text.size()},
        anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open({Node::Kind::list, mark.line + 1}, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    if (open_.size() == 1 && open_[0].first.kind == Node::Kind::map && open_[0].first.items.size() % 2 == 1)
      keys_of_maps_.insert(open_[0].first.items.back()->text);
    open({Node::Kind::map, mark.line + 1}, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void open(Node node, YAML::anchor_t anchor) {
    if (open_.size() == max_depth)
      refuse(node.line, fmt::format("nested more than {} levels deep", max_depth));
    open_.emplace_back(std::move(node), anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Node::Kind::map) pair_up(node);
    add(std::move(node), anchor);
  }

  // Until a map is closed, its keys and values take turns in `items`.
  static void pair_up(Node& map) {
    const std::vector<NodePointer> items = std::exchange(map.items, {});
    std::map<std::string, int> lines;
    std::vector<NodePointer> merged;
    for (size_t index = 0; index + 1 < items.size(); index += 2) {
      const Node& key = *items[index];
      const NodePointer& value = items[index + 1];
      if (key.kind != Node::Kind::scalar) refuse(key.line, "a key must be plain text");
      if (const auto [first, is_new] = lines.emplace(key.text, key.line); !is_new) {
        refuse(key.line, fmt::format("'{}' is given twice; it is also on line {}", key.text, first->second));
      }
      if (key.text == "<<") {
        merged = value->kind == Node::Kind::list ? value->items : std::vector{value};
      } else {
        map.members.push_back({key.text, key.line, value});
      }
    }
    for (const NodePointer& other : merged) {
      if (other->kind != Node::Kind::map) refuse(lines["<<"], "only a map can be merged with <<");
      for (const Node::Member& member : other->members) {
        if (lines.emplace(member.key, member.line).second) map.members.push_back(member);
      }
    }
  }

  void add(Node node, YAML::anchor_t anchor) {
    const auto shared = std::make_shared<const Node>(std::move(node));
    if (anchor != YAML::NullAnchor) anchors_[anchor] = shared;
    attach(shared);
  }

  void attach(const NodePointer& node) {
    if (open_.empty()) {
      root_ = node;
      return;
    }
    Node& parent = open_.back().first;
    parent.items.push_back(node);
    parent.weight += node->weight;
    if (parent.weight > max_weight)
      refuse(parent.line, "with its aliases expanded, this is larger than 4 MiB");
  }

  std::vector<std::pair<Node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, NodePointer> anchors_;
  std::set<std::string> keys_of_maps_;  // At the top level.
  NodePointer root_;
};

// JSON writes a character beyond U+FFFF as two escapes, which yaml-cpp refuses.
std::string join_surrogates(std::string_view text) {
  static const Pattern pair(
      R"(^\\u(?P<high>[dD][89abAB][[:xdigit:]]{2})\\u(?P<low>[dD][c-fC-F][[:xdigit:]]{2}))");
  std::string joined;
  for (size_t escape = 0; (escape = text.find('\\')) != std::string_view::npos;) {
    joined += text.substr(0, escape);
    text.remove_prefix(escape);
    if (auto halves = pair.take_match(text)) {
      const auto bits = [&](const char* half) { return std::stoi((*halves)[half], nullptr, 16) & 0x3FF; };
      joined += fmt::format("\\U{:08X}", 0x10000 + (bits("high") << 10) + bits("low"));
    } else {
      joined += text.substr(0, 2);
      text.remove_prefix(std::min<size_t>(2, text.size()));
    }
  }
  return joined.append(text);
}

// yaml-cpp decodes UTF-8, UTF-16 and UTF-32 by itself. This mends the syntax that it does not know.
std::string mend_syntax(std::string_view original) {
  std::string text(original);
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  return trim(text).starts_with('{') ? join_surrogates(text) : text;
}

// The parser's own words seldom name what is wrong with pasted text.
std::string hint_for(std::string_view text, int line) {
  const std::vector<std::string_view> lines = split(text, '\n');
  for (int index = std::max(0, line - 2); index <= line && index < std::ssize(lines); ++index) {
    const std::string_view indentation = lines[index].substr(0, lines[index].find_first_not_of(" \t"));
    if (indentation.find('\t') != std::string_view::npos)
      return fmt::format("; line {} is indented with a tab, and YAML needs spaces", index + 1);
    if (lines[index].find("\u00A0") != std::string_view::npos)
      return fmt::format("; line {} has a no-break space", index + 1);
    if (trim(lines[index]).starts_with("//"))
      return fmt::format("; line {} starts with //, and a comment starts with #", index + 1);
    if (lines[index].starts_with("```")) return "; remove the Markdown fence";
  }
  return "";
}

YAML::Emitter& emit_text(YAML::Emitter& out, const std::string& text) {
  // yaml-cpp leaves text with a carriage return bare, and then does not read it back.
  if (text.find('\r') != std::string::npos) out << YAML::DoubleQuoted;
  return out << text;
}

void emit(YAML::Emitter& out, const Node& node) {
  const bool is_flat = std::ranges::all_of(
      node.items, [](const NodePointer& item) { return item->kind == Node::Kind::scalar; });
  switch (node.kind) {
    case Node::Kind::null:
      out << YAML::Null;
      break;
    case Node::Kind::scalar:
      emit_text(out, node.text);
      break;
    case Node::Kind::list:
      out << (is_flat ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
      for (const NodePointer& item : node.items) emit(out, *item);
      out << YAML::EndSeq;
      break;
    case Node::Kind::map:
      out << YAML::BeginMap;
      for (const Node::Member& member : node.members)
        emit(emit_text(out << YAML::Key, member.key) << YAML::Value, *member.value);
      out << YAML::EndMap;
      break;
  }
}

}  // namespace

void Node::add(Node item) { items.push_back(std::make_shared<const Node>(std::move(item))); }

void Node::add(std::string key, Node value) {
  members.push_back({std::move(key), line, std::make_shared<const Node>(std::move(value))});
}

std::shared_ptr<const Node> Node::find(std::string_view key) const {
  const auto found = std::ranges::find_if(members, [&](const Member& one) { return one.key == key; });
  return found != members.end() ? found->value : nullptr;
}

std::string read_input_file(const Path& file) {
  try {
    return read_file(file, max_file_bytes);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

std::shared_ptr<const Node> read_document(const Path& file) {
  return parse_document(read_input_file(file), file);
}

std::vector<std::shared_ptr<const Node>> parse_documents(std::string_view source, const Path& file) {
  const std::string text = mend_syntax(source);
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    TreeBuilder builder;
    std::vector<NodePointer> found;
    // Empty documents, as around a stray "---", are skipped. The bound is for input that the parser loops on.
    for (int count = 0; parser.HandleNextDocument(builder); ++count) {
      NodePointer root = builder.take_root();
      if (count > 100)
        refuse(root->line,
               found.size() > 100 ? "a file holds at most 100 documents" : "this is not valid YAML");
      if (root->kind != Node::Kind::null) found.push_back(std::move(root));
    }
    return found;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}:{}: {}{}", file.native(), std::max(1, error.mark.line + 1), error.msg,
                                 hint_for(text, error.mark.line)));
  }
}

std::shared_ptr<const Node> parse_document(std::string_view source, const Path& file) {
  const std::vector<NodePointer> found = parse_documents(source, file);
  if (found.empty())
    throw InputError(file.native() + ":1: the file is empty; a scenario needs at least `roles`");
  if (found.size() > 1)
    throw InputError(fmt::format("{}:{}: a second document begins here, and a file holds one scenario",
                                 file.native(), found[1]->line));
  return found[0];
}

bool has_map_under(const std::string& key, std::string_view source) {
  std::istringstream stream(mend_syntax(source));
  TreeBuilder builder;
  try {
    YAML::Parser(stream).HandleNextDocument(builder);
  } catch (const YAML::Exception&) {
    // What came before the mistake counts.
  }
  return builder.has_seen_map_under(key);
}

std::string to_json_text(const Node& node) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeAsJson);
  out.SetStringFormat(YAML::DoubleQuoted);
  out.SetMapFormat(YAML::Flow);
  emit(out, node);
  return out.c_str();
}

std::string to_yaml(const Node& node) {
  YAML::Emitter out;
  emit(out, node);
  return std::string(out.c_str()) + '\n';
}

}  // namespace derail
