// For JSON and YAML. Most changes to single bytes only break the syntax, so this changes whole tokens and
// lines.
#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

// Weak, because it is not there when inputs are only replayed.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most_size);

namespace {

constexpr auto edge_values = std::to_array<std::string_view>({"0",
                                                              "1",
                                                              "2",
                                                              "-1",
                                                              "65",
                                                              "4096",
                                                              "2147483647",
                                                              "-2147483648",
                                                              "9223372036854775807",
                                                              "-9223372036854775808",
                                                              "18446744073709551615",
                                                              "1e300",
                                                              "0.5",
                                                              "true",
                                                              "false",
                                                              "null",
                                                              "[]",
                                                              "{}",
                                                              "[{}]",
                                                              "[[]]",
                                                              R"("")",
                                                              R"("\u001b[2J")",
                                                              R"("nan")",
                                                              R"("<script>")"});

std::vector<std::string_view> tokens_of(std::string_view text) {
  const auto is_in_word = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const size_t length = text[0] == '"'
                              ? std::min(text.find('"', 1), text.size() - 1) + 1
                              : std::find_if_not(text.begin(), text.end(), is_in_word) - text.begin();
    if (length > 0) tokens.push_back(text.substr(0, length));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return tokens;
}

std::string_view line_around(std::string_view text, std::string_view token) {
  const size_t place = token.data() - text.data();
  const size_t start = text.rfind('\n', place) + 1;
  return text.substr(start, std::min(text.find('\n', place), text.size() - 1) + 1 - start);
}

// Up to the bracket that closes the next one that opens.
std::string_view group_after(std::string_view text, std::string_view token) {
  text.remove_prefix(std::min(text.find_first_of("[{", token.data() - text.data()), text.size()));
  size_t length = 0;
  for (int depth = 0; length < text.size() && (length == 0 || depth > 0); ++length)
    depth += text[length] == '[' || text[length] == '{'   ? 1
             : text[length] == ']' || text[length] == '}' ? -1
                                                          : 0;
  return text.substr(0, length);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most_size, unsigned seed) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::vector<std::string_view> tokens = tokens_of(text);
  std::mt19937 random(seed);
  if (tokens.empty() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most_size);
  const auto any_of = [&](const auto& all) { return all[random() % all.size()]; };
  const std::string_view token = any_of(tokens);
  const std::string_view other = any_of(tokens);
  const std::array<std::pair<std::string_view, std::string_view>, 6> replacements = {
      {{token, any_of(edge_values)},
       {token, other},
       {group_after(text, token), any_of(edge_values)},
       {group_after(text, token), group_after(text, other)},
       {line_around(text, token), ""},
       {line_around(text, token).substr(0, 0), line_around(text, other)}}};
  const auto [from, to] = any_of(replacements);
  return std::string(text)
      .replace(from.data() - text.data(), from.size(), to)
      .copy(reinterpret_cast<char*>(data), most_size);
}
