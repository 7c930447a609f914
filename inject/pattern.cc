#include "derail/inject/pattern.h"

#include <re2/re2.h>

#include <algorithm>
#include <vector>

#include "derail/core/error.h"

namespace derail {

Pattern::Pattern(const std::string& source) : expression_(std::make_shared<RE2>(source, RE2::Quiet)) {
  if (!expression_->ok()) throw InputError("not a valid regular expression: " + expression_->error());
}

const std::string& Pattern::source() const { return expression_->pattern(); }

bool Pattern::is_found_in(std::string_view text) const {
  return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), *expression_);
}

std::optional<std::map<std::string, std::string>> Pattern::take_match(std::string_view& text) const {
  // Asking for no groups first lets RE2 use its fastest engine on the many lines that do not match.
  if (text.empty() || !is_found_in(text)) return std::nullopt;
  std::vector<re2::StringPiece> groups(expression_->NumberOfCapturingGroups() + 1);
  expression_->Match(re2::StringPiece(text.data(), text.size()), 0, text.size(), RE2::UNANCHORED,
                     groups.data(), static_cast<int>(groups.size()));
  std::map<std::string, std::string> named;
  for (const auto& [name, index] : expression_->NamedCapturingGroups()) {
    if (groups[index].data() != nullptr) named[name] = std::string(groups[index]);
  }
  text.remove_prefix(std::max<size_t>(1, groups[0].end() - text.data()));
  return named;
}

}  // namespace derail
