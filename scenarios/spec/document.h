// A YAML or JSON file as a tree that remembers its lines, within fixed limits.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "derail/core/files.h"

namespace derail {

struct Node {
  enum class Kind { null, scalar, list, map };
  struct Member {
    std::string key;
    int line;
    std::shared_ptr<const Node> value;
  };

  // What a node weighs without its text and its parts. Even an empty one takes memory and time.
  static constexpr size_t own_weight = 32;

  static Node scalar(std::string value) { return {.kind = Kind::scalar, .text = std::move(value)}; }

  // To a list, and to a map. Neither updates the weight.
  void add(Node item);
  void add(std::string key, Node value);

  // Null if this is no map, or lacks the key.
  std::shared_ptr<const Node> find(std::string_view key) const;

  Kind kind = Kind::null;
  int line = 1;
  std::string text;
  std::vector<std::shared_ptr<const Node>> items;
  std::vector<Member> members;  // In the file's order, without repeats, and with `<<` merged in.
  size_t weight = own_weight;   // With its bytes of text, and with aliases expanded.
};

// Throws an InputError that starts with FILE:LINE.
std::shared_ptr<const Node> read_document(const Path& file);
std::shared_ptr<const Node> parse_document(std::string_view source, const Path& file);

std::vector<std::shared_ptr<const Node>> parse_documents(std::string_view source, const Path& file);
std::string read_input_file(const Path& file);

// Whether there is a map under this key at the top level, as far as the text can be parsed.
bool has_map_under(const std::string& key, std::string_view source);

std::string to_yaml(const Node& node);
std::string to_json_text(const Node& node);  // With every scalar as a string.

}  // namespace derail
