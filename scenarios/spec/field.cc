#include "derail/scenarios/spec/field.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "derail/core/error.h"
#include "derail/core/ranges.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

std::string quoted(const std::string& text) {
  return fmt::format("'{}{}'", text.substr(0, 80), text.size() > 80 ? "..." : "");
}

}  // namespace

std::string suggest(const std::string& word, const std::vector<std::string>& candidates) {
  if (const auto nearest = closest_word(word, candidates))
    return fmt::format(" Did you mean '{}'?", *nearest);
  return candidates.size() <= 40 ? fmt::format(" Expected one of: {}.", join(candidates)) : "";
}

void Field::refuse(const std::string& cause) const {
  throw InputError(fmt::format("{}:{}: {}{}{}", file_->native(), line_, key_.substr(0, 80),
                               key_.empty() ? "" : ": ", cause));
}

void Field::require(bool condition, const char* cause) const {
  if (!condition) refuse(cause);
}

void Field::checking(const std::function<void()>& check) const {
  try {
    check();
  } catch (const InputError& error) {
    refuse(error.what());
  }
}

const std::string& Field::text() const {
  if (is_null()) refuse("a value is missing (the words null and ~ need quotes)");
  if (is_map()) refuse("expected a single value, not a map (text with ': ' or braces in it needs quotes)");
  if (is_list()) refuse("expected a single value, not a list (text that starts with [ needs quotes)");
  return node_->text;
}

std::optional<bool> Field::as_flag() const {
  const std::string word = lowercase(node_->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

bool Field::flag() const {
  const auto value = as_flag();
  if (!value) refuse(fmt::format("expected true or false, not {}", quoted(text())));
  return *value;
}

int64_t Field::integer(int64_t least, int64_t most) const {
  std::string digits(trim(text()));
  std::erase(digits, '_');
  std::optional<int64_t> value = parse_integer(digits);
  // "2.0" and "1e3" are whole numbers too.
  if (const auto real = parse_number(digits);
      !value && real && std::abs(*real) < 1e15 && *real == std::floor(*real)) {
    value = static_cast<int64_t>(*real);
  }
  if (!value || *value < least || *value > most) {
    refuse(fmt::format("expected a whole number from {}{}, not {}", least,
                       most == INT64_MAX ? " up" : fmt::format(" to {}", most), quoted(text())));
  }
  return *value;
}

double Field::number() const {
  const auto value = parse_number(trim(text()));
  if (!value || !std::isfinite(*value) || *value < 0)
    refuse(fmt::format("expected a number, 0 or more, not {}", quoted(text())));
  return *value;
}

uint64_t Field::bytes() const {
  static const Pattern size(R"((?i)^\s*(?P<amount>\d{1,14})\s*(?:(?P<unit>[kmg])i?)?b?\s*$)");
  std::string_view rest = text();
  auto parts = size.take_match(rest);
  if (!parts) refuse(fmt::format("expected a size such as 64MiB, not {}", quoted(text())));
  const size_t power =
      parts->contains("unit") ? std::string_view("kmg").find(lowercase((*parts)["unit"])) + 1 : 0;
  const uint64_t amount = std::stoull((*parts)["amount"]);
  if (amount > (uint64_t{1} << 46 >> (10 * power))) refuse("the size is too large");
  return amount << (10 * power);
}

int Field::signal() const {
  const auto value = parse_signal(trim(text()));
  if (!value) refuse(fmt::format("{} is no signal; write one such as SIGTERM", quoted(text())));
  return *value;
}

std::string Field::pattern() const {
  const std::string& source = text();
  checking([&] { const Pattern compiled(source); });
  return source;
}

Duration Field::duration() const {
  const auto value = parse_duration(text());
  if (!value) refuse(fmt::format("expected a duration such as 250ms, 5s or 2m, not {}", quoted(text())));
  return *value;
}

std::optional<Duration> Field::limit() const {
  if (lowercase(trim(text())) == "none") return std::nullopt;
  if (duration() == Duration::zero()) refuse("a time-out must be longer than 0; write none for no limit");
  return duration();
}

size_t Field::one_of(const std::vector<std::string>& words) const {
  std::string word = lowercase(trim(text()));
  std::replace(word.begin(), word.end(), '_', '-');
  const auto found = std::ranges::find(words, word);
  if (found == words.end())
    refuse(fmt::format("{} is not known here.{}", quoted(text()), suggest(word, words)));
  return found - words.begin();
}

std::vector<Field> Field::items() const {
  if (!is_list()) return {*this};
  std::vector<Field> fields;
  fields.reserve(node_->items.size());
  for (const auto& item : node_->items) fields.emplace_back(*file_, *item, key_.substr(0, 80), item->line);
  return fields;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> values;
  for (const Field& item : items()) values.push_back(item.text());
  return values;
}

std::vector<Field> Field::members() const {
  if (!is_map() && !is_null()) refuse("expected a map of keys and values (a space must follow each colon)");
  std::vector<Field> fields;
  fields.reserve(node_->members.size());
  for (const Node::Member& member : node_->members)
    fields.emplace_back(*file_, *member.value, member.key, member.line);
  return fields;
}

void Field::allow(const std::vector<std::string>& keys) const {
  for (const Field& member : members()) {
    // "x-" marks a key that only holds an anchor, or another tool's data.
    if (contains(keys, member.key_) || member.key_.starts_with("x-")) continue;
    Field(*file_, *node_, key_, member.line_)
        .refuse(fmt::format("unknown key {}.{}", quoted(member.key_), suggest(member.key_, keys)));
  }
}

std::optional<Field> Field::find(const std::string& key) const {
  for (const Field& member : members()) {
    if (member.key_ == key && !member.is_null()) return member;
  }
  return std::nullopt;
}

Field Field::get(const std::string& key) const {
  const auto member = find(key);
  if (!member) refuse(fmt::format("`{}` is missing", key));
  return *member;
}

}  // namespace derail
