#include "derail/core/storage_paths.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr std::string_view s3_scheme = "s3:/";
constexpr std::string_view node_prefix = "node-";

std::string below_the_scheme(const std::string& url) {
  return url.substr(std::min(url.find_first_not_of('/', s3_scheme.size()), url.size()));
}

std::optional<int64_t> node_named(std::string_view folder) {
  if (!folder.starts_with(node_prefix) || !folder.ends_with(':')) return std::nullopt;
  return parse_integer(folder.substr(node_prefix.size(), folder.size() - node_prefix.size() - 1));
}

}  // namespace

bool is_s3_url(std::string_view path) { return path.starts_with(s3_scheme); }

bool is_a_bucket_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
  };
  return !name.empty() && name.size() <= 63 && name[0] != '.' && std::ranges::all_of(name, is_allowed);
}

std::string bucket_of(const std::string& url) {
  const std::string rest = below_the_scheme(url);
  std::string bucket = rest.substr(0, rest.find('/'));
  if (!is_a_bucket_name(bucket))
    throw InputError(fmt::format("'{}' names no bucket; expected s3://BUCKET/PREFIX", url));
  for (const std::string_view part : split(rest, '/')) {
    if (part == "." || part == "..")
      throw InputError(fmt::format("'{}' has a '{}' in its prefix", url, part));
  }
  return bucket;
}

std::string local_spelling(const std::string& path) {
  return is_s3_url(path) ? "../s3:/" + below_the_scheme(path) : path;
}

Path buckets_folder(const Path& job_folder) { return job_folder.parent_path() / "s3:"; }

Path path_on_node(const Path& path, int node, const Path& job_folder) {
  if (node == 0) return path;
  return job_folder.parent_path() / fmt::format("{}{}:", node_prefix, node) / path.relative_path();
}

Path without_node(const Path& path, const Path& job_folder) {
  const std::string& text = path.native();
  const size_t start = job_folder.native().rfind('/') + 1;
  const size_t end = text.find('/', start);
  if (end == std::string::npos || text.compare(0, start, job_folder.native(), 0, start) != 0) return path;
  return node_named(std::string_view(text).substr(start, end - start)) ? Path(text.substr(end)) : path;
}

std::vector<int> nodes_with_files(const Path& job_folder) {
  std::vector<int> nodes;
  for (const Path& folder : expand_glob(job_folder.parent_path(), "node-*:")) {
    if (const auto node = node_named(folder.filename().native())) nodes.push_back(static_cast<int>(*node));
  }
  std::ranges::sort(nodes);
  return nodes;
}

std::string job_name_of(const Path& path, const Path& job_folder) {
  if (const Path buckets = buckets_folder(job_folder); is_within(path, buckets))
    return "s3://" + path.lexically_relative(buckets).native();
  const Path own = without_node(path, job_folder);
  return is_within(own, job_folder.parent_path()) ? own.lexically_relative(job_folder) : own;
}

}  // namespace derail
