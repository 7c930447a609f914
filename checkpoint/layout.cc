#include "derail/checkpoint/layout.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "derail/core/descriptor.h"
#include "derail/core/json.h"
#include "derail/core/text.h"

namespace derail {
namespace {

constexpr int format_version = 1;
constexpr size_t max_manifest_bytes = size_t{16} << 20;
constexpr std::string_view published_prefix = "step-";
constexpr std::string_view staging_prefix = ".partial-";
constexpr std::string_view retired_prefix = ".retired-";

Path folder_for(const Path& store, std::string_view prefix, int64_t step) {
  return store / fmt::format("{}{:08}", prefix, step);
}

std::optional<int64_t> step_in(const Path& folder, std::string_view prefix) {
  const std::string name = normalized(folder).filename();
  const auto step = name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
  return step && *step >= 0 && folder_for({}, prefix, *step) == name ? step : std::nullopt;
}

std::vector<int64_t> steps_in(const Path& store, std::string_view prefix) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(store, error)) {
    if (const auto step = step_in(entry.path(), prefix)) steps.push_back(*step);
  }
  if (error && error.value() != ENOENT) throw SystemError("list", store.native(), error.value());
  std::sort(steps.begin(), steps.end());
  return steps;
}

std::string hexadecimal(uint64_t value) { return fmt::format("{:016x}", value); }

// Its checksum covers the rest, so that a flipped bit in "step" or "format" is damage and not a new fact.
std::string encode(const Manifest& manifest) {
  Json json = {{"format", format_version}, {"model", manifest.model}, {"step", manifest.step}};
  for (const Digest& shard : manifest.shards) {
    json["shards"].push_back({{"bytes", shard.bytes}, {"xxh3", hexadecimal(shard.checksum)}});
  }
  json["xxh3"] = hexadecimal(checksum_of(dump_json(json)));
  return dump_json(json, 1) + '\n';
}

bool means_damage(const SystemError& error) {
  return error.code() == ENOENT || error.code() == EISDIR || error.code() == ENOTDIR || error.code() == EIO;
}

Json read_checked_json(const Path& path) {
  const auto damage = [&](std::string_view cause) {
    return DamagedCheckpoint(fmt::format("{}: {}", path.native(), cause));
  };
  try {
    Json json = parse_json(read_file(path, max_manifest_bytes), most_json_items);
    const auto checksum = json.at("xxh3").get<std::string>();
    json.erase("xxh3");
    if (checksum != hexadecimal(checksum_of(dump_json(json)))) throw Error("its checksum is wrong");
    return json;
  } catch (const SystemError& error) {
    if (!means_damage(error)) throw;
    throw DamagedCheckpoint(error.what());
  } catch (const Error& error) {
    throw damage(error.what());
  } catch (const Json::exception&) {
    throw damage("it is not a whole manifest");
  }
}

}  // namespace

Path checkpoint_folder(const Path& store, int64_t step) { return folder_for(store, published_prefix, step); }
Path staging_folder(const Path& store, int64_t step) { return folder_for(store, staging_prefix, step); }
Path shard_file(const Path& folder, size_t rank) { return folder / fmt::format("rank-{}.safetensors", rank); }
std::vector<int64_t> published_steps(const Path& store) { return steps_in(store, published_prefix); }
std::optional<int64_t> step_of_folder(const Path& folder) { return step_in(folder, published_prefix); }

Manifest read_manifest(const Path& folder) {
  const Json json = read_checked_json(folder / "manifest.json");
  Manifest manifest;
  try {
    if (json.at("format") != format_version) {
      throw Error(fmt::format("{} has format {}, which needs a newer derail", folder.native(),
                              dump_json(json.at("format"))));
    }
    manifest = {json.at("model").get<std::string>(), json.at("step").get<int64_t>()};
    for (const Json& shard : json.at("shards")) {
      manifest.shards.push_back(
          {shard.at("bytes").get<uint64_t>(), std::stoull(shard.at("xxh3").get<std::string>(), nullptr, 16)});
    }
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw DamagedCheckpoint(fmt::format("{} has an invalid manifest: {}", folder.native(), error.what()));
  }
  if (step_of_folder(folder).value_or(manifest.step) != manifest.step) {
    throw DamagedCheckpoint(fmt::format("{} holds step {}", folder.native(), manifest.step));
  }
  return manifest;
}

void verify_shard(const Path& folder, const Manifest& manifest, size_t rank) {
  const Path path = shard_file(folder, rank);
  const Digest& wanted = manifest.shards.at(rank);
  Digest found;
  try {
    found = digest_of_file(path);
  } catch (const SystemError& error) {
    if (!means_damage(error)) throw;
    throw DamagedCheckpoint(error.what());
  }
  if (found.bytes != wanted.bytes) {
    throw DamagedCheckpoint(
        fmt::format("{} has {} bytes instead of {}", path.native(), found.bytes, wanted.bytes));
  }
  if (found != wanted) throw DamagedCheckpoint(path.native() + " does not match its checksum");
}

void publish(const Path& store, const Manifest& manifest) {
  const Path staging = staging_folder(store, manifest.step);
  const Path folder = checkpoint_folder(store, manifest.step);
  const Path manifest_path = staging / "manifest.json";
  const ScopedFd file = open_file(manifest_path, O_WRONLY | O_CREAT | O_TRUNC);
  write_all(file.get(), encode(manifest), manifest_path.native());
  checked(fsync(file.get()), "sync", manifest_path.native());
  sync_directory(staging);

  // Swapping leaves no moment without a checkpoint of this step. Not every file system can do it.
  const bool swapped = is_present(folder) &&
                       renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0;
  if (!swapped) {
    if (is_present(folder)) retire(store, manifest.step);
    checked(rename(staging.c_str(), folder.c_str()), "publish", folder.native());
  }
  sync_directory(store);
  if (swapped) remove_tree(staging);
}

void retire(const Path& store, int64_t step) {
  const Path folder = checkpoint_folder(store, step);
  const Path retired = folder_for(store, retired_prefix, step);
  remove_tree(retired);
  checked(rename(folder.c_str(), retired.c_str()), "retire", folder.native());
  sync_directory(store);
  remove_tree(retired);
}

void remove_debris(const Path& store) {
  for (const std::string_view prefix : {staging_prefix, retired_prefix}) {
    for (const int64_t step : steps_in(store, prefix)) remove_tree(folder_for(store, prefix, step));
  }
}

}  // namespace derail
