#include "derail/core/glob.h"

#include <fnmatch.h>

#include <algorithm>

namespace derail {
namespace {

// Returns where each of the two is left once their common parts have been passed.
std::pair<Path::iterator, Path::iterator> pass_matching_parts(const Path& path, const Path& place) {
  const bool is_glob = has_wildcards(place.native());
  return std::mismatch(path.begin(), path.end(), place.begin(), place.end(),
                       [&](const Path& part, const Path& wanted) {
                         return is_glob ? glob_matches(wanted, part) : part == wanted;
                       });
}

}  // namespace

bool has_wildcards(std::string_view path) { return path.find_first_of("*?") != std::string_view::npos; }

bool glob_matches(const std::string& glob, const std::string& text) {
  return glob == text || fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool glob_covers(const std::string& glob, const std::string& path) {
  std::string_view pattern = glob;
  while (pattern.starts_with("./")) pattern.remove_prefix(2);
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  if (pattern.empty()) return true;
  std::string plain(pattern);
  if (glob_matches(plain, path)) return true;
  for (size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (glob_matches(plain, path.substr(0, slash))) return true;
  }
  const size_t any_depth = plain.find("**/");
  return any_depth != std::string::npos && glob_covers(plain.erase(any_depth, 3), path);
}

bool is_within_match(const Path& path, const Path& place) {
  return pass_matching_parts(path, place).second == place.end();
}

bool leads_to_match(const Path& path, const Path& place) {
  return pass_matching_parts(path, place).first == path.end();
}

}  // namespace derail
