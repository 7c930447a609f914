#include "derail/scenarios/analysis/path_normalizer.h"

#include <algorithm>

#include <fmt/chrono.h>

#include "derail/core/storage_paths.h"
#include "derail/core/text.h"

namespace derail {
namespace {

// Each separator is a word too. Random names may hold underscores, so those separate nothing.
std::vector<std::string> words_in(const std::string& part) {
  std::vector<std::string> words;
  bool is_open = false;
  for (const char character : part) {
    const bool separates = character == '.' || character == '-';
    if (separates || !is_open) words.emplace_back();
    words.back() += character;
    is_open = !separates;
  }
  return words;
}

std::set<std::string> parts_in(const Journal& journal) {
  std::set<std::string> parts;
  for (const FileOperation& operation : journal.operations) {
    for (const std::string* path : {&operation.call.path, &operation.call.destination}) {
      for (const std::string_view part : split(*path, '/')) parts.emplace(part);
    }
  }
  return parts;
}

std::set<std::string> words_in(const std::set<std::string>& parts) {
  std::set<std::string> words;
  for (const std::string& part : parts) {
    for (std::string& word : words_in(part)) words.insert(std::move(word));
  }
  return words;
}

std::set<std::string> stamps_of(const Journal& journal) {
  constexpr time_t minute = 60;
  constexpr time_t start_up = 5 * minute;
  std::set<std::string> stamps;
  if (journal.operations.empty()) return stamps;
  const time_t first = journal.operations.front().time / 1'000'000'000;
  for (time_t time = first - start_up; time <= first + minute; time += minute) {
    stamps.insert(std::to_string(time / 100'000));
    for (const std::tm& date : {fmt::localtime(time), fmt::gmtime(time)})
      stamps.insert({fmt::format("{:%Y%m}", date), fmt::format("{:%m%d}", date), fmt::format("{:%d%m}", date),
                     fmt::format("{:%H%M}", date)});
  }
  return stamps;
}

std::set<std::string> common(std::set<std::string> first, const std::set<std::string>& second) {
  std::erase_if(first, [&](const std::string& text) { return !second.contains(text); });
  return first;
}

}  // namespace

PathNormalizer::PathNormalizer(const Journal& first, const Journal& second)
    : stamps_(stamps_of(first)),
      parts_(common(parts_in(first), parts_in(second))),
      words_(common(words_in(parts_in(first)), words_in(parts_in(second)))) {
  for (const Journal* journal : {&first, &second}) {
    for (const std::string& part : parts_in(*journal)) {
      (parts_.contains(part) ? numbered_ : varying_).insert(without_numbers(part));
    }
  }
}

// Two runs agree on the date, and may on the second.
bool PathNormalizer::has_a_timestamp(const std::string& part) const {
  std::string digits = part;
  std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
  constexpr size_t shortest_stamp = 6;
  return digits.size() >= shortest_stamp && std::ranges::any_of(stamps_, [&](const std::string& stamp) {
           return digits.find(stamp) != std::string::npos;
         });
}

std::string PathNormalizer::glob_of_part(const std::string& part) const {
  if (part.empty() ||
      (parts_.contains(part) && !varying_.contains(without_numbers(part)) && !has_a_timestamp(part)))
    return literal_glob(part);
  // Two runs can agree on the minute in a time stamp.
  const auto varies = [&](const std::string& word) {
    return !words_.contains(word) || without_numbers(word) != word;
  };
  const std::vector<std::string> words = words_in(part);
  const auto first = std::ranges::find_if(words, varies);
  if (first == words.end()) return literal_glob(part);
  const auto last = std::find_if(words.rbegin(), words.rend(), varies).base();
  return literal_glob(join({words.begin(), first}, "")) + "*" + literal_glob(join({last, words.end()}, ""));
}

std::string PathNormalizer::glob_of(const FileCall& call, bool keeps_new_numbers) const {
  std::vector<std::string> globs;
  for (const std::string_view piece : split(call.destination.empty() ? call.path : call.destination, '/')) {
    const std::string part(piece);
    const std::string shape = without_numbers(part);
    const bool is_kept =
        keeps_new_numbers && numbered_.contains(shape) && !varying_.contains(shape) && !has_a_timestamp(part);
    globs.push_back(is_kept ? literal_glob(part) : glob_of_part(part));
  }
  return join(globs, "/");
}

// A resumed job may save at steps at which no clean run does.
std::string PathNormalizer::shape_of(const FileCall& call) const {
  const std::string glob = glob_of(call, true);
  const size_t scheme = is_s3_url(glob) ? glob.find(':') : 0;
  return glob.substr(0, scheme) + without_numbers(glob.substr(scheme));
}

}  // namespace derail
