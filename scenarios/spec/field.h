// Typed access to a document. Every mistake becomes an InputError with file, line, key and cause.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "derail/core/clock.h"
#include "derail/scenarios/spec/document.h"

namespace derail {

class Field {
 public:
  // The file and the node must outlive this.
  Field(const Path& file, const Node& node, std::string key, int line)
      : file_(&file), node_(&node), key_(std::move(key)), line_(line) {}

  const std::string& key() const { return key_; }
  int line() const { return line_; }
  bool is_map() const { return node_->kind == Node::Kind::map; }
  bool is_list() const { return node_->kind == Node::Kind::list; }
  bool is_null() const { return node_->kind == Node::Kind::null; }

  // Another value at this place in the file.
  Field with(const Node& node) const { return {*file_, node, key_, line_}; }

  [[noreturn]] void refuse(const std::string& cause) const;
  void require(bool condition, const char* cause) const;  // Refuses unless it holds.

  // Gives an InputError from `check` this field's place.
  void checking(const std::function<void()>& check) const;

  const std::string& text() const;
  bool flag() const;
  std::optional<bool> as_flag() const;
  int64_t integer(int64_t least, int64_t most) const;
  int small_integer(int least, int most) const { return static_cast<int>(integer(least, most)); }
  double number() const;
  uint64_t bytes() const;
  int signal() const;
  std::string pattern() const;
  Duration duration() const;
  std::optional<Duration> limit() const;  // A positive duration, or "none".

  // The index of the text in `words`, whatever its letter case. "_" and "-" count as the same.
  size_t one_of(const std::vector<std::string>& words) const;

  // A single value stands for a list of one.
  std::vector<Field> items() const;
  std::vector<std::string> texts() const;

  std::vector<Field> members() const;

  // Refuses any other key, and suggests the nearest.
  void allow(const std::vector<std::string>& keys) const;

  // A key without a value counts as absent.
  std::optional<Field> find(const std::string& key) const;
  Field get(const std::string& key) const;

 private:
  const Path* file_;
  const Node* node_;
  std::string key_;
  int line_;
};

// " Did you mean ...?", or else the list of what there is.
std::string suggest(const std::string& word, const std::vector<std::string>& candidates);

}  // namespace derail
