// JSON and JSON lines.
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "derail/checkpoint/formats/formats.h"
#include "derail/checkpoint/formats/tree_builder.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

using Json = nlohmann::json;

constexpr uint64_t longest_first_line = uint64_t{1} << 20;

// Python writes NaN and Infinity bare, which JSON forbids. The parser is given a null for each.
struct StrictJson {
  std::string text;
  std::deque<char> nulls;  // The first letter of what each null stands for.

  explicit StrictJson(std::string_view rest) {
    text.reserve(rest.size());
    for (bool in_string = false; !rest.empty();) {
      const std::string_view word = in_string ? "" : special_word_at(rest);
      const size_t length = !word.empty() ? word.size() : in_string && rest[0] == '\\' ? 2 : 1;
      in_string = in_string != (rest[0] == '"');
      if (!word.empty()) nulls.push_back(word[0]);
      text += word.empty() ? rest.substr(0, length) : "null";
      rest.remove_prefix(std::min(length, rest.size()));
    }
  }

  static std::string_view special_word_at(std::string_view rest) {
    for (const std::string_view word : {"null", "NaN", "Infinity", "-Infinity"}) {
      if (rest[0] == word[0] && rest.starts_with(word)) return word;
    }
    return "";
  }
};

class JsonEvents {
 public:
  JsonEvents(ReadContext& context, std::deque<char>& nulls)
      : builder_(context, Value::Spelling::json), nulls_(nulls) {}

  bool null() {
    const char letter = nulls_.at(0);
    nulls_.pop_front();
    if (letter == 'n') return add(literal_value("None"));
    return add(real_value(letter == 'N' ? NAN : letter == 'I' ? INFINITY : -INFINITY));
  }
  bool boolean(bool truth) { return add(boolean_value(truth)); }
  bool number_integer(int64_t number) { return add(integer_value(std::to_string(number))); }
  bool number_unsigned(uint64_t number) { return add(integer_value(std::to_string(number))); }
  bool number_float(double number, const std::string& text) {
    return add(text.find_first_of(".eE") == std::string::npos ? integer_value(text) : real_value(number));
  }
  bool string(std::string& text) { return add(text_value(std::move(text))); }
  bool key(std::string& text) { return string(text); }
  static bool binary(Json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Value::Kind::map); }
  bool start_array(size_t) { return open(Value::Kind::list); }
  bool end_object() { return add(builder_.close()); }
  bool end_array() { return add(builder_.close()); }

  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    constexpr int number_overflow = 406;
    // Python writes, and reads back, lone surrogates, integers of any size, and documents one after another.
    if (!builder_.take().empty() || error.id == number_overflow ||
        std::string_view(error.what()).find("surrogate") != std::string_view::npos)
      throw ForeignFormat("it is not strictly JSON");
    return false;
  }

  Value take() { return std::move(builder_.take().at(0)); }

 private:
  bool add(Value value) {
    builder_.add(std::move(value));
    return true;
  }

  bool open(Value::Kind kind) {
    builder_.open(kind);
    return true;
  }

  TreeBuilder builder_;
  std::deque<char>& nulls_;
};

}  // namespace

Value parse_json_value(std::string_view text, ReadContext& context) {
  StrictJson strict(text);
  JsonEvents events(context, strict.nulls);
  // The parser takes a zero for the end.
  if (text.find('\0') != std::string_view::npos || !Json::sax_parse(strict.text, &events))
    throw Damaged("it is not valid JSON");
  return events.take();
}

bool has_json_lines(const Bytes& bytes) {
  const std::string head = bytes.head(longest_first_line);
  const size_t end = head.find('\n');
  return end != std::string::npos && head.find_first_not_of(" \t\r\n", end) != std::string::npos &&
         Json::accept(StrictJson(std::string_view(head).substr(0, end)).text);
}

Value read_json(const File& file, ReadContext& context) {
  const auto read = [&] { return parse_json_value(file.bytes.all(most_text_bytes), context); };
  // Many a log begins with a bracket.
  return lowercase(file.name).ends_with(".json") ? read() : or_foreign(read);
}

// If it is torn or too large, its lines can still be compared.
Value read_json_lines(const File& file, ReadContext& context) {
  return or_foreign([&] {
    const std::string text = file.bytes.all(most_text_bytes);
    std::vector<Value> rows;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (!trim(line).empty()) rows.push_back(parse_json_value(line, context));
    }
    return list_value(std::move(rows));
  });
}

}  // namespace derail::formats
