// A checkpoint's manifest.
#include <fmt/core.h>

#include "derail/checkpoint/layout.h"
#include "derail/core/json.h"
#include "harness.h"

namespace derail::fuzz {
namespace {

void try_manifest(std::string_view text) {
  try {
    const Path folder = write_input("step-00000007/manifest.json", text).parent_path();
    require(read_manifest(folder).step == 7, "a manifest is that of its folder");
  } catch (const Error&) {
    return;
  }
}

}  // namespace

void try_input(std::string_view input) {
  try_manifest(input);
  // No mutation would get past the checksum.
  Json json;
  try {
    json = parse_json(input);
    json.erase("xxh3");
  } catch (const std::exception&) {
    return;
  }
  json["xxh3"] = fmt::format("{:016x}", checksum_of(dump_json(json)));
  try_manifest(dump_json(json));
}

}  // namespace derail::fuzz
