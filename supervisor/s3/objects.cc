// The operations on whole objects.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/paths.h"
#include "derail/core/ranges.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"
#include "derail/supervisor/s3/checksums.h"
#include "derail/supervisor/s3/operations.h"

namespace derail::s3 {
namespace {

constexpr size_t most_keys_deleted = 1000;

Failure no_such_key() { return {404, "NoSuchKey", "There is no such key."}; }
Failure precondition_failed() {
  return {412, "PreconditionFailed", "A condition of the request does not hold."};
}

bool names_etag(const std::string& header, const std::string& etag) {
  return std::ranges::any_of(split(header, ','), [&](std::string_view one) {
    return trim(one) == "*" || trim(one) == etag ||
           trim(one) == std::string_view(etag).substr(1, etag.size() - 2);
  });
}

// Throws if If-Match or If-Unmodified-Since fails. An ETag outranks a date, as in RFC 9110.
bool is_wanted(const Exchange& exchange, const std::string& prefix, const Stored& object) {
  const int64_t modified = object.modified - object.modified % 1'000'000'000;
  const auto date = [&](const char* name) { return parse_http_date(exchange.header(prefix + name)); };
  const std::string& match = exchange.header(prefix + "if-match");
  const std::string& none_match = exchange.header(prefix + "if-none-match");
  if (match.empty() ? date("if-unmodified-since").value_or(modified) < modified
                    : !names_etag(match, object.info.etag))
    throw precondition_failed();
  return none_match.empty() ? date("if-modified-since") < modified
                            : !names_etag(none_match, object.info.etag);
}

void remove_object(Exchange& exchange, bool follows_others = false, bool has_more = false) {
  Intent intent = exchange.intent(FileOp::remove);
  std::tie(intent.follows_others, intent.has_more) = std::tie(follows_others, has_more);
  intent.is_journalled = exchange.store.find(exchange.bucket, exchange.key).has_value();
  exchange.perform(intent, [&](Effect& effect) {
    const std::optional<Stored> object = exchange.store.find(exchange.bucket, exchange.key);
    if (object) is_wanted(exchange, "", *object);
    exchange.store.remove(exchange.bucket, exchange.key, effect.changed);
  });
}

void put_whole(Exchange& exchange, StagedFile& bytes, const ObjectInfo& info, const Path& source = {}) {
  Intent intent = exchange.intent(FileOp::write);
  intent.is_whole_object = true;
  exchange.perform(intent, [&](Effect& effect) {
    // A delete may have overtaken the copy.
    if (!source.empty() && !is_present(source)) throw no_such_key();
    check_write_conditions(exchange);
    effect.file = exchange.store.put(exchange.bucket, exchange.key, bytes, info, effect.changed);
  });
}

bool is_a_checksum(const Fields::value_type& header) { return header.first.starts_with("x-amz-checksum-"); }

}  // namespace

std::optional<std::pair<uint64_t, uint64_t>> range_in(const std::string& header, uint64_t size) {
  constexpr std::string_view unit = "bytes=";
  const size_t dash = header.find('-');
  if (!header.starts_with(unit) || dash == std::string::npos) return std::nullopt;
  const std::string last_text = header.substr(dash + 1);
  const std::optional<int64_t> first = parse_integer(header.substr(unit.size(), dash - unit.size()));
  const std::optional<int64_t> last = last_text.empty() ? INT64_MAX - 1 : parse_integer(last_text);
  if (last < first.value_or(0) || (!first && (dash > unit.size() || last_text.empty()))) return std::nullopt;
  const uint64_t start = first ? *first : size - std::min<uint64_t>(size, *last);
  if (start >= size) throw Failure(416, "InvalidRange", "The range lies outside the object.");
  return std::pair(start, (first ? std::min(size, static_cast<uint64_t>(*last) + 1) : size) - start);
}

Fields object_headers(const Exchange& exchange) {
  static const std::vector<std::string> kept = {"cache-control", "content-disposition", "content-language",
                                                "content-type", "expires"};
  Fields headers = exchange.request.headers;
  std::erase_if(headers, [](const auto& one) {
    return !contains(kept, one.first) && !one.first.starts_with("x-amz-meta-");
  });
  headers.try_emplace("content-type", "binary/octet-stream");
  std::vector<std::string> encodings;
  for (const std::string_view encoding : split(exchange.header("content-encoding"), ',')) {
    if (!trim(encoding).empty() && trim(encoding) != "aws-chunked") encodings.emplace_back(trim(encoding));
  }
  if (!encodings.empty()) headers["content-encoding"] = join(encodings, ",");
  return headers;
}

void add_checksums(const Fields& headers, Element& parent) {
  for (const std::string& name : checksum_names()) {
    if (const std::string& value = value_of(headers, "x-amz-checksum-" + name); !value.empty())
      parent.children.push_back({"Checksum" + uppercase(name), value});
  }
}

Stored copy_source(Exchange& exchange) {
  const std::string& given = exchange.header("x-amz-copy-source");
  const std::string source =
      percent_decoded(given.substr(0, given.find('?')).erase(0, given.starts_with('/') ? 1 : 0));
  const size_t slash = source.find('/');
  if (slash == std::string::npos || !is_a_bucket_name(source.substr(0, slash)))
    throw Failure(400, "InvalidArgument", "The source of a copy is BUCKET/KEY.");
  if (!exchange.store.has_bucket(source.substr(0, slash))) {
    exchange.bucket = source.substr(0, slash);
    exchange.report(Intent::Problem::unknown_bucket);
    throw Failure(404, "NoSuchBucket", "derail does not serve the bucket to copy from.");
  }
  std::optional<Stored> object = exchange.store.find(source.substr(0, slash), source.substr(slash + 1));
  if (!object) throw no_such_key();
  if (!is_wanted(exchange, "x-amz-copy-source-", *object)) throw precondition_failed();
  return std::move(*object);
}

void check_write_conditions(const Exchange& exchange) {
  const bool needs_one = exchange.request.headers.contains("if-match");
  if (needs_one || exchange.request.headers.contains("if-none-match")) {
    const std::optional<Stored> old = exchange.store.find(exchange.bucket, exchange.key);
    if (!old && needs_one) throw no_such_key();
    if (old && !is_wanted(exchange, "", *old)) throw precondition_failed();
  }
}

Response get_object(Exchange& exchange) {
  const bool reads = exchange.request.method == "GET" && exchange.store.find(exchange.bucket, exchange.key);
  Response response;
  exchange.perform(reads ? exchange.intent(FileOp::read) : exchange.intent(), [&](Effect& effect) {
    std::optional<Stored> object = exchange.store.find(exchange.bucket, exchange.key);
    if (!object) throw no_such_key();
    effect.file = object->path;
    response.headers = {{"ETag", object->info.etag},
                        {"Last-Modified", http_date(object->modified)},
                        {"Accept-Ranges", "bytes"}};
    if (!is_wanted(exchange, "", *object)) {
      response.status = 304;
      return;
    }
    const auto range = range_in(exchange.header("range"), object->size);
    if (range || exchange.header("x-amz-checksum-mode") != "ENABLED")
      std::erase_if(object->info.headers, is_a_checksum);
    response.headers.merge(object->info.headers);
    response.file = std::move(object->file);
    std::tie(response.offset, response.size) = range.value_or(std::pair(0, object->size));
    if (!range) return;
    response.status = 206;
    response.headers["Content-Range"] =
        fmt::format("bytes {}-{}/{}", response.offset, response.offset + response.size - 1, object->size);
  });
  return response;
}

Response put_object(Exchange& exchange) {
  StagedFile bytes = exchange.store.stage();
  ObjectInfo info = exchange.receive([&](std::string_view piece) { bytes.append(piece); });
  Response response{.headers = info.headers};
  response.headers["ETag"] = info.etag;
  info.headers.merge(object_headers(exchange));
  put_whole(exchange, bytes, info);
  return response;
}

Response copy_object(Exchange& exchange) {
  const Stored source = copy_source(exchange);
  ObjectInfo info = source.info;
  if (exchange.header("x-amz-metadata-directive") == "REPLACE") {
    std::erase_if(info.headers, std::not_fn(is_a_checksum));
    info.headers.merge(object_headers(exchange));
  } else if (const auto old = exchange.store.find(exchange.bucket, exchange.key);
             old && old->path == source.path) {
    throw Failure(400, "InvalidRequest", "An object is copied onto itself only to replace its metadata.");
  }
  StagedFile bytes = exchange.store.stage();
  bytes.append(source, 0, source.size);
  put_whole(exchange, bytes, info, source.path);
  return document_response(
      {"CopyObjectResult", "", {{"LastModified", iso_date(wall_time())}, {"ETag", info.etag}}});
}

Response delete_object(Exchange& exchange) {
  remove_object(exchange);
  return {204};
}

// S3 deletes each key by itself, and a denial or an internal error may hit just one.
Response delete_objects(Exchange& exchange) {
  const Element asked = exchange.receive_document();
  if (asked.children.size() > most_keys_deleted + 1)
    throw Failure(400, "MalformedXML", "At most 1,000 keys can be deleted at once.");
  Element result{"DeleteResult"};
  std::vector<std::string> keys;
  size_t until = 0;  // The last that exists.
  for (const Element& object : asked.children) {
    if (object.name != "Object") continue;
    if (exchange.store.find(exchange.bucket, keys.emplace_back(object.text_of("Key"))))
      until = keys.size() - 1;
  }
  for (size_t index = 0; index < keys.size(); ++index) {
    exchange.key = keys[index];
    try {
      remove_object(exchange, index > 0, index < until);
      if (asked.text_of("Quiet") != "true") result.add("Deleted").add("Key", exchange.key);
    } catch (const Failure& failure) {
      if (failure.code == "SlowDown") throw;
      result.add("Error").children = {
          {"Key", exchange.key}, {"Code", failure.code}, {"Message", failure.message}};
    }
  }
  return document_response(result);
}

}  // namespace derail::s3
