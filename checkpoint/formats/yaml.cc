// YAML. Plain scalars get the types that PyYAML gives them.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/tree_builder.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

constexpr uint64_t most_yaml_bytes = uint64_t{1} << 20;  // The parser takes a hundred times as much.

Value plain_scalar(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "yes" || word == "on") return boolean_value(true);
  if (word == "false" || word == "no" || word == "off") return boolean_value(false);
  if (word == ".nan") return real_value(NAN);
  if (word == ".inf" || word == "-.inf") return real_value(word[0] == '-' ? -INFINITY : INFINITY);
  if (text.find_first_of("0123456789+-.") != 0) return text_value(text);
  // Dates, and numbers in other bases, differ from the same letters in quotes. 1e-3 does not.
  Value value = number_or_text(text);
  const size_t exponent = word.find('e');
  if (value.kind == Value::Kind::real &&
      (text.find('.') == std::string::npos ||
       (exponent != std::string::npos && word.find_first_of("+-", exponent) == std::string::npos)))
    return text_value(text);
  return value.kind == Value::Kind::text ? literal_value(text) : value;
}

class YamlEvents : public YAML::EventHandler {
 public:
  explicit YamlEvents(ReadContext& context) : context_(context), builder_(context) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser returns empty documents for ever at a stray comma.
    if (mark.pos == std::exchange(last_start_, mark.pos)) throw ForeignFormat("it is not valid YAML");
  }
  void OnDocumentEnd() override { anchors_.clear(); }
  void OnNull(const YAML::Mark&, YAML::anchor_t anchor) override {
    add(literal_value("None"), {"?", anchor});
  }

  void OnAlias(const YAML::Mark&, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) throw Unsupported("it refers to itself");
    builder_.add(copy_of(anchors_.at(anchor)));
  }

  void OnScalar(const YAML::Mark&, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    add(tag == "?" ? plain_scalar(text) : text_value(text), {tag, anchor});
  }

  void OnSequenceStart(const YAML::Mark&, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open_.push_back({tag, anchor});
    builder_.open(Value::Kind::list);
  }

  void OnMapStart(const YAML::Mark&, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open_.push_back({tag, anchor});
    builder_.open(Value::Kind::map);
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  Value take() { return one_or_list(builder_.take()); }

 private:
  struct Properties {
    std::string tag;
    YAML::anchor_t anchor;
  };

  void pay_for(const Value& value, size_t level) {
    if (level > most_levels) throw TooLarge("it is nested more than 200 levels deep");
    context_.spend_memory(ReadContext::value_bytes + value.text.size());
    for (const Entry& entry : value.entries) {
      context_.spend_memory(entry.key.text.size());
      pay_for(entry.value, level + 1);
    }
  }

  Value copy_of(const Value& value) {
    pay_for(value, open_.size());
    return value;
  }

  void add(Value value, const Properties& properties) {
    if (properties.tag.size() > 1) {
      std::vector<Entry> entries = {{{Key::Kind::detail, "<type>"}, literal_value(properties.tag)}};
      entries.push_back({{Key::Kind::content}, std::move(value)});
      context_.spend_memory(2 * ReadContext::value_bytes + properties.tag.size());
      value = map_value(std::move(entries));
    }
    if (properties.anchor != YAML::NullAnchor) anchors_[properties.anchor] = copy_of(value);
    builder_.add(std::move(value));
  }

  void close() {
    const Properties properties = std::move(open_.back());
    open_.pop_back();
    add(builder_.close(), properties);
  }

  ReadContext& context_;
  TreeBuilder builder_;
  std::vector<Properties> open_;
  std::map<YAML::anchor_t, Value> anchors_;
  int last_start_ = -1;
};

}  // namespace

Value read_yaml(const File& file, ReadContext& context) {
  if (file.bytes.size() > most_yaml_bytes) throw ForeignFormat("it is too large to be read as YAML");
  std::istringstream text(file.bytes.head(most_yaml_bytes));
  // The parser takes these for the end, and for an escape.
  if (text.view().find_first_of(std::string_view("\0\4", 2)) != std::string_view::npos)
    throw ForeignFormat("it is not valid YAML");
  YamlEvents events(context);
  try {
    for (YAML::Parser parser(text); parser.HandleNextDocument(events);) continue;
  } catch (const YAML::Exception&) {
    throw ForeignFormat("it is not valid YAML");
  }
  return events.take();
}

}  // namespace derail::formats
