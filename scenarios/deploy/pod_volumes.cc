#include "derail/scenarios/deploy/pod_volumes.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"

namespace derail {
namespace {

bool is_part_of_a_path(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.' || c == '/';
}

std::vector<Field> items_under(const Field& map, const char* key) {
  return map.find(key) ? map.get(key).items() : std::vector<Field>();
}

bool keeps_saves(const Field& volume) {
  static const std::set<std::string> of_the_pod = {"emptyDir",  "ephemeral",   "configMap", "secret",
                                                   "projected", "downwardAPI", "image"};
  return std::ranges::none_of(volume.members(),
                              [](const Field& one) { return of_the_pod.contains(one.key()); });
}

// This machine has them too.
bool stays_as_it_is(const Path& folder) {
  return folder.is_relative() || folder == "/" || folder == "/tmp" || is_within(folder, "/dev");
}

Path rest_below(const Path& path, const Path& folder) { return path.lexically_relative(folder); }

}  // namespace

void PodVolumes::read_volumes(const Field& pod) {
  has_a_pod_ = true;
  for (const Field& volume : items_under(pod, "volumes")) {
    if (!keeps_saves(volume)) volumes_of_the_pod_.insert(volume.get("name").text());
  }
}

void PodVolumes::read_container(const Field& container) {
  if (const auto folder = container.find("workingDir"))
    code_folders_.insert(working_folder_.emplace(normalized(folder->text())));
  for (const Field& mount : items_under(container, "volumeMounts")) {
    mounts_[normalized(mount.get("mountPath").text())] =
        !mount.find("name") || !volumes_of_the_pod_.contains(mount.get("name").text());
  }
}

void PodVolumes::find_code_in(const std::string& word) {
  static const Pattern change_of_folder(R"((?:^|[\s;&])cd\s+["']?(?P<folder>/[\w./-]*)["']?(?:$|[\s;&]))");
  static const Pattern absolute_script(
      R"((?:^|[\s=])(?P<folder>/[\w./-]*)/(?P<file>[\w.-]+\.(?:py|sh))(?:$|[\s;]))");
  std::string_view rest = word;
  if (auto match = change_of_folder.take_match(rest)) {
    const Path folder = normalized((*match)["folder"]);
    // A folder that the command has made holds none of the code.
    const bool is_first_use =
        word.find(folder.native()) + folder.native().size() + 4 > word.size() - rest.size();
    if (is_first_use && !is_present(folder) && !(working_folder_ && is_within(folder, *working_folder_))) {
      code_folders_.erase(working_folder_.value_or(""));
      code_folders_.insert(working_folder_.emplace(folder));
    }
  }
  for (rest = word; auto match = absolute_script.take_match(rest);) {
    const Path script = normalized(Path((*match)["folder"]) / (*match)["file"]);
    for (Path folder = script.parent_path(); !is_present(script) && folder != "/";
         folder = folder.parent_path()) {
      if (!is_present(source_ / rest_below(script, folder))) continue;
      code_folders_.insert(folder);
      break;
    }
  }
}

bool PodVolumes::lasts(const Path& in_container) const {
  bool outlasts_the_pod = false;
  for (const auto& [mount, does] : mounts_)
    outlasts_the_pod = is_within(in_container, mount) ? does : outlasts_the_pod;
  return outlasts_the_pod;
}

// Nothing if it is no path of the container's.
std::optional<Path> PodVolumes::local_path_of(const Path& in_container) {
  const auto holds_it = [&](const Path& folder) {
    return is_within(in_container, folder) && !stays_as_it_is(folder) && folder != source_;
  };
  for (auto folder = code_folders_.rbegin(); folder != code_folders_.rend(); ++folder) {
    if (holds_it(*folder)) return normalized((changes_[*folder] = ".") / rest_below(in_container, *folder));
  }
  const auto mount =
      std::find_if(mounts_.rbegin(), mounts_.rend(), [&](const auto& one) { return holds_it(one.first); });
  if (mount == mounts_.rend()) return std::nullopt;
  const Path& folder = mount->first;
  const Path own = "volumes" / folder.relative_path();
  // An input that is here already. A relative path may mean it too, and so it is recorded as that as well.
  for (const Path& input :
       {normalized(folder.filename() / rest_below(in_container, folder)), rest_below(in_container, folder)}) {
    std::error_code error;
    if (is_present(source_ / own) || input == "." || !is_present(source_ / input) ||
        std::filesystem::is_empty(source_ / input, error))
      continue;
    places_.emplace(input, mount->second);
    places_.emplace(input, working_folder_ && lasts(*working_folder_));
    return changes_[in_container] = input;
  }
  places_.emplace(own, mount->second);
  return normalized((changes_[folder] = own) / rest_below(in_container, folder));
}

std::string PodVolumes::with_local_paths(std::string text) {
  for (size_t at = 0; (at = text.find('/', at)) != std::string::npos;) {
    size_t end = at;
    while (end < text.size() && is_part_of_a_path(text[end])) ++end;
    const bool is_a_start = at == 0 || !is_part_of_a_path(text[at - 1]);
    const std::string path = text.substr(at, end - at);
    const auto local = is_a_start && !path.starts_with("//") ? local_path_of(normalized(path)) : std::nullopt;
    const std::string changed =
        !local ? path : (*local == "." ? "." : "./" + local->native()) + (path.ends_with('/') ? "/" : "");
    text.replace(at, path.size(), changed);
    at += changed.size();
  }
  return text;
}

void PodVolumes::add_places(Deployment& deployment) const {
  const auto add = [&](const Path& place, bool does_last) {
    std::vector<std::string>& list = does_last ? deployment.lasting : deployment.ephemeral;
    if (!contains(list, place.native())) list.push_back(place);
  };
  const bool has_volumes =
      std::ranges::any_of(mounts_, [](const auto& mount) { return !is_within(mount.first, "/dev"); });
  if (has_a_pod_) deployment.has_volumes = deployment.has_volumes && has_volumes;
  for (const auto& [place, does_last] : places_) add(place, does_last);
  if (!has_a_pod_ || !has_volumes) return;
  add("/", false);
  if (working_folder_) add(".", lasts(*working_folder_));
  for (const Path& folder : code_folders_) add(".", lasts(folder));
  if (!working_folder_) add(".", false);
  for (const auto& [mount, does_last] : mounts_) {
    add(mount, does_last);
    // The image's working folder may be on any of the volumes.
    if (!working_folder_) add(".", does_last);
    for (const Path& folder : code_folders_) {
      if (is_within(mount, folder)) add(rest_below(mount, folder), does_last);
      if (working_folder_ && folder == *working_folder_ && is_within(folder.parent_path(), mount))
        add("..", does_last);
    }
  }
}

std::string PodVolumes::describe_changes() const {
  std::vector<std::string> changes;
  changes.reserve(changes_.size());
  for (const auto& [from, to] : changes_)
    changes.push_back(
        fmt::format("{} became {}", from.native(), to == "." ? "the job's folder" : to.native()));
  return join(changes);
}

}  // namespace derail
