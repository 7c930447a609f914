#include "derail/checkpoint/compare/file_diff.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/checkpoint/compare/lines.h"
#include "derail/checkpoint/compare/tree_diff.h"
#include "derail/checkpoint/compare/value_list.h"
#include "derail/checkpoint/formats/document.h"
#include "derail/core/text.h"

namespace derail {
namespace {

using formats::Bytes;
using formats::Document;
using Problem = Document::Problem;

constexpr size_t most_named = 4;

bool have_same_bytes(const Path& expected, const Path& actual) {
  const std::vector<Path> files = files_below(std::filesystem::canonical(expected));
  const std::vector<Path> others = files_below(std::filesystem::canonical(actual));
  return std::equal(files.begin(), files.end(), others.begin(), others.end(),
                    [&](const Path& file, const Path& other) {
                      return file.lexically_relative(std::filesystem::canonical(expected)) ==
                                 other.lexically_relative(std::filesystem::canonical(actual)) &&
                             !first_difference(Bytes::of_file(file), Bytes::of_file(other));
                    });
}

class FilePair {
 public:
  FilePair(const Path& expected, const Path& actual, const FileComparer& comparer)
      : expected_(expected),
        actual_(actual),
        rules_(comparer.rules),
        lists_values_(comparer.lists_values),
        first_differing_byte_(expected == actual
                                  ? std::nullopt
                                  : first_difference(Bytes::of_file(expected), Bytes::of_file(actual))) {}

  FileDifference compare(const std::function<bool(const std::string&)>& is_hidden) {
    const auto wanted_parts = formats::list_parts(expected_);
    const auto found_parts = formats::list_parts(actual_);
    has_parts_ = wanted_parts || found_parts;
    const Names parts = wanted_parts.value_or(Names());
    // Then the other parts are compared each on its own.
    if (is_hidden && std::any_of(parts.begin(), parts.end(), is_hidden))
      return without_values({Problem::unsupported, "some of its parts are ignored"}, !first_differing_byte_);
    const bool is_same = !first_differing_byte_ && wanted_parts == found_parts &&
                         std::all_of(parts.begin(), parts.end(), [&](const std::string& part) {
                           return expected_ == actual_ || have_same_bytes(expected_.parent_path() / part,
                                                                          actual_.parent_path() / part);
                         });
    FileDifference difference = is_same && !lists_values_ ? FileDifference() : read_and_compare(is_same);
    if (difference.expected_parts.empty()) difference.expected_parts = parts;
    if (difference.actual_parts.empty()) difference.actual_parts = found_parts.value_or(Names());
    return difference;
  }

 private:
  using Names = std::vector<std::string>;

  FileDifference read_and_compare(bool is_same) const {
    const Document wanted = formats::read_document(expected_, rules_.pythons);
    if (wanted.problem != Problem::none) return without_values(wanted, is_same);
    if (is_same) return by_value(wanted, wanted);
    const Document found = formats::read_document(actual_, rules_.pythons);
    if (found.problem != Problem::none) return with_unreadable(wanted, found);
    try {
      return by_value(wanted, found);
    } catch (const formats::Damaged& damage) {
      // Compressed members and shards are checked only as they are read.
      Comparison whole{Likeness::different, fmt::format("one of the two is unreadable: {}", damage.what())};
      whole.damage =
          fmt::format("cannot read {} or {}: {}", expected_.native(), actual_.native(), damage.what());
      return as_a_whole(std::move(whole), false);
    }
  }

  // The file counts as one value.
  FileDifference as_a_whole(Comparison whole, bool may_be_text) const {
    FileDifference difference{std::move(whole)};
    if (!lists_values_) return difference;
    const bool is_text = may_be_text && read_text_file(expected_);
    const auto rows = is_text && first_differing_byte_ ? compare_lines(expected_, actual_) : std::nullopt;
    difference.values = {{"", is_text ? ValueKind::lines : ValueKind::bytes, difference.whole.result,
                          rows && (rows->lost > rows->added || rows->doubled > 0), difference.whole.detail}};
    return difference;
  }

  Comparison by_bytes() const {
    if (!first_differing_byte_) return {};
    if (rules_.tolerance > 0)
      return {Likeness::unknown,
              "its bytes differ, and derail cannot read its values to apply the tolerance"};
    const auto rows = compare_lines(expected_, actual_);
    const bool has_lines = rows && read_text_file(expected_).value_or("").find('\n') != std::string::npos;
    return {Likeness::different,
            has_lines ? rows->text : fmt::format("it differs from byte {} on", *first_differing_byte_)};
  }

  static Comparison cannot_tell(const Document& document) {
    return {Likeness::unknown,
            "its bytes differ, and derail cannot tell whether its values do: " + document.why};
  }

  static void note_refusal(const Document& document, const Path& path, Comparison& whole) {
    if (whole.result == Likeness::identical) return;
    const std::string refusal = fmt::format("cannot read {}: {}", path.native(), document.why);
    if (document.problem == Problem::damaged) whole.damage = refusal;
    if (document.problem == Problem::too_large) whole.excess = refusal;
  }

  FileDifference without_values(const Document& wanted, bool is_same) const {
    const bool has_plain_bytes =
        !has_parts_ && (wanted.problem == Problem::foreign || wanted.problem == Problem::damaged);
    Comparison whole = has_plain_bytes || is_same ? by_bytes() : cannot_tell(wanted);
    note_refusal(wanted, expected_, whole);
    return as_a_whole(std::move(whole), true);
  }

  FileDifference with_unreadable(const Document& wanted, const Document& found) const {
    Comparison whole{Likeness::different, "it is unreadable: " + found.why};
    if (found.problem == Problem::unsupported || found.problem == Problem::too_large)
      whole = cannot_tell(found);
    if (wanted.is_table && found.problem == Problem::foreign) whole = by_bytes();
    note_refusal(found, actual_, whole);
    return as_a_whole(std::move(whole), wanted.is_table);
  }

  static std::optional<ComparedValue> unexplained_difference(const Document& wanted, const Document& found) {
    const auto [left, right] =
        std::mismatch(wanted.unexplained.begin(), wanted.unexplained.end(), found.unexplained.begin(),
                      found.unexplained.end(), [](const formats::Value& one, const formats::Value& other) {
                        return !first_difference(one.array->bytes, other.array->bytes);
                      });
    if (left == wanted.unexplained.end() && right == found.unexplained.end()) return std::nullopt;
    return ComparedValue{"<unexplained>", ValueKind::bytes, Likeness::unknown, false,
                         "derail cannot tell whether it is equal: it has " +
                             (right != found.unexplained.end() ? right : left)->text};
  }

  FileDifference by_value(const Document& wanted, const Document& found) const {
    FileDifference difference{.expected_parts = wanted.parts, .actual_parts = found.parts};
    if (&wanted == &found && (!lists_values_ || wanted.is_table))
      return wanted.is_table ? as_a_whole({}, true) : difference;
    Comparison& whole = difference.whole;
    ValueList values;
    std::vector<ComparedValue> tensors;
    std::vector<std::string> first_names;
    size_t count = 0;
    size_t differing = 0;
    const auto add = [&](ComparedValue leaf, const formats::Value* alone) {
      ++count;
      if (leaf.likeness == Likeness::different && differing++ <= most_named) first_names.push_back(leaf.name);
      if (leaf.likeness != Likeness::identical)
        whole.merge({leaf.likeness, leaf.detail,
                     leaf.differs() ? std::vector{leaf.detail} : std::vector<std::string>()});
      if (leaf.is_array) tensors.push_back({.name = leaf.name, .likeness = leaf.likeness, .is_array = true});
      if (lists_values_ && !wanted.is_table) values.add(std::move(leaf), alone);
    };
    const size_t ignored = compare_trees(wanted.root, found.root, rules_, add);
    if (count == 0 && ignored > 0 && &wanted != &found) whole = {Likeness::unknown, "all of it is ignored"};
    if (auto rest = &wanted != &found ? unexplained_difference(wanted, found) : std::nullopt)
      add(std::move(*rest), nullptr);
    if (wanted.is_table) return as_a_whole(with_rows(std::move(whole)), true);
    if (differing > 1)
      whole.detail += fmt::format(" (and {} more of its {} entries differ: {}{})", differing - 1, count,
                                  join({first_names.begin() + 1, first_names.end()}),
                                  differing > first_names.size() ? ", ..." : "");
    if (const std::string summary = summarize_tensors(tensors); !summary.empty()) {
      whole.detail += "; " + summary;
      whole.summaries = {summary};
    }
    difference.values = values.take();
    return difference;
  }

  // After a lost or a doubled row every later value differs, which would say nothing.
  Comparison with_rows(Comparison whole) const {
    const auto rows = whole.result == Likeness::different ? compare_lines(expected_, actual_) : std::nullopt;
    return rows && (rows->lost != rows->added || rows->doubled > 0)
               ? Comparison{Likeness::different, rows->text}
               : std::move(whole);
  }

  const Path& expected_;
  const Path& actual_;
  const CompareRules& rules_;
  bool lists_values_;
  bool has_parts_ = false;
  std::optional<uint64_t> first_differing_byte_;
};

}  // namespace

FileDifference FileComparer::compare(const Path& expected, const Path& actual,
                                     const std::function<bool(const std::string&)>& is_hidden) const {
  return FilePair(expected, actual, *this).compare(is_hidden);
}

}  // namespace derail
