#include "derail/scenarios/learn/places.h"

#include <algorithm>

#include "derail/core/glob.h"
#include "derail/core/text.h"

namespace derail {
namespace {

std::string glob_over_part(const std::string& part, const std::vector<std::string>& others,
                           const PathNormalizer& normalizer) {
  if (std::string glob = normalizer.glob_of({.path = part}); glob != literal_glob(part)) return glob;
  const PathShape own(part);
  std::vector<bool> varies(own.numbers.size());
  for (const std::string& other : others) {
    const PathShape theirs(other);
    for (size_t place = 0; theirs.shape == own.shape && place < varies.size(); ++place)
      varies[place] = varies[place] || theirs.numbers[place] != own.numbers[place];
  }
  std::string glob;
  size_t at = 0;
  for (size_t place = 0; place < varies.size(); ++place) {
    const std::string& number = own.numbers[place];
    const size_t start = part.find(number, at);
    glob += literal_glob(part.substr(at, start - at)) + (!varies[place]          ? number
                                                         : parse_integer(number) ? "[0-9]*"
                                                                                 : "[0-9a-f]*");
    at = start + number.size();
  }
  return glob + literal_glob(part.substr(at));
}

}  // namespace

std::string glob_over(const std::string& path, const std::vector<std::string>& others,
                      const PathNormalizer& normalizer) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    std::vector<std::string> alike;
    for (const std::string& other : others) {
      if (const auto theirs = split(other, '/'); parts.size() < theirs.size())
        alike.emplace_back(theirs[parts.size()]);
    }
    parts.push_back(glob_over_part(std::string(part), alike, normalizer));
  }
  const std::string glob = join(parts, "/");
  return glob == literal_glob(path) ? path : glob;
}

bool reaches_users_files(const std::string& glob, const Path& source, const FileNames& hidden) {
  if (glob.starts_with('/') || glob.starts_with("../")) return false;
  const std::vector<Path> matches = expand_glob(source, glob);
  return std::ranges::any_of(matches, [&](const Path& match) {
    std::error_code error;
    const Path name = match.lexically_relative(source);
    return !(std::filesystem::is_directory(match, error) && std::filesystem::is_empty(match, error)) &&
           std::ranges::none_of(hidden, [&](const std::string& gone) { return is_within(name, gone); });
  });
}

SavePlaces find_save_places(const FileTrace& files, const SaveLayout& layout,
                            const PathNormalizer& normalizer, const Path& source, const FileNames& hidden) {
  std::map<std::string, std::vector<std::string>> by_shape;
  std::set<std::string> published;
  for (const FileVersion& file : files.versions) {
    const std::string key = layout.key_of(file.name);
    if (!layout.members.contains(key) && !layout.restored.contains(key)) continue;
    published.insert(file.name);
    for (const std::string& name : {file.name, file.first_name, file.path}) {
      if (!name.empty() && name[0] != '/' && name[0] != '$') by_shape[PathShape(name).shape].push_back(name);
    }
  }
  SavePlaces found;
  std::set<std::string> places = hidden;
  for (const auto& [shape, names] : by_shape) {
    Path place;
    bool is_own = false;
    for (const Path& part : Path(glob_over(names[0], names, normalizer))) {
      place /= part;
      is_own = part != ".." && !reaches_users_files(place, source, hidden);
      if (is_own) break;
    }
    if (is_own) places.insert(place);
    if (!is_own && published.contains(names[0]) && has_wildcards(place.native())) found.unnamed = names[0];
  }
  for (const std::string& place : places) {
    const auto holds_it = [&](const std::string& other) {
      return other != place && is_within_match(place, other);
    };
    if (std::ranges::none_of(places, holds_it)) found.paths.push_back(place);
  }
  return found;
}

}  // namespace derail
