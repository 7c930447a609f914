// Helpers for text, above all for text that comes from a job and cannot be trusted.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace derail {

std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Folds numbered names: "chief-0, worker-[0-2,5]".
std::string join_ranges(const std::vector<std::string>& names);

// "a, b, c and 2 more".
std::string join_some(std::vector<std::string> names, size_t most = 3);

// Splits at blanks, and takes quotes and backslashes as a shell does. Nothing is expanded. Throws an
// InputError if a quote is not closed.
std::vector<std::string> split_words(std::string_view text);
std::string shell_quoted(const std::string& word);

// "step-12" becomes "step-#".
std::string without_numbers(std::string_view text);

// "1 step", "2 steps".
std::string counted(int64_t count, std::string_view noun);

// Both read the whole text or nothing.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);

// Appends one line without anything that a terminal would obey: escape sequences and control characters
// other than tab are dropped, and bytes that are not UTF-8 become U+FFFD.
void append_printable(std::string& out, std::string_view line);
std::string printable(std::string_view line);

// The candidate that `word` is most likely a misspelling of.
std::optional<std::string> closest_word(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace derail
