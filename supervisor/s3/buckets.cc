// The operations on buckets, and their listings.
#include <fmt/core.h>

#include <algorithm>

#include "derail/supervisor/s3/checksums.h"
#include "derail/supervisor/s3/operations.h"

namespace derail::s3 {
namespace {

constexpr int64_t most_on_a_page = 1000;

std::string as_asked(const Exchange& exchange, const std::string& key) {
  if (exchange.parameter("encoding-type") != "url") return key;
  std::string encoded;
  for (const unsigned char letter : key) {
    const bool is_plain =
        std::isalnum(letter) != 0 || std::string_view("-_.~/").find(letter) != std::string_view::npos;
    encoded += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

Element start_of_listing(const Exchange& exchange, const char* name, const char* bucket_field) {
  Element result{
      name,
      "",
      {{bucket_field, exchange.bucket}, {"Prefix", as_asked(exchange, exchange.parameter("prefix"))}}};
  if (exchange.parameter("encoding-type") == "url") result.add("EncodingType", "url");
  return result;
}

// The keys after the marker, with one common prefix for all that have the delimiter. True for such a prefix.
std::vector<std::pair<std::string, bool>> entries_after(const Exchange& exchange, const std::string& marker) {
  const std::string& prefix = exchange.parameter("prefix");
  const std::string& delimiter = exchange.parameter("delimiter");
  std::vector<std::pair<std::string, bool>> entries;
  for (std::string& key : exchange.store.keys(exchange.bucket, prefix)) {
    if (key <= marker) continue;
    const size_t end = delimiter.empty() ? std::string::npos : key.find(delimiter, prefix.size());
    if (end != std::string::npos) key.resize(end + delimiter.size());
    if (key != marker && (entries.empty() || entries.back().first != key))
      entries.emplace_back(std::move(key), end != std::string::npos);
  }
  return entries;
}

}  // namespace

size_t page_size(const Exchange& exchange, const std::string& parameter) {
  return std::min(exchange.number(parameter, most_on_a_page), exchange.has_short_pages ? 1 : most_on_a_page);
}

Response list_buckets(Exchange& exchange) {
  Element result{"ListAllMyBucketsResult"};
  exchange.perform(exchange.intent(), [&](Effect&) {
    Element& all = result.add("Buckets");
    for (const std::string& name : exchange.store.buckets())
      all.add("Bucket").children = {{"Name", name}, {"CreationDate", iso_date(0)}};
  });
  return document_response(result);
}

// In us-east-1 it is no error to create one's own bucket again.
Response create_bucket(Exchange& exchange) {
  Intent intent = exchange.intent(FileOp::mkdir);
  intent.is_journalled = !exchange.store.has_bucket(exchange.bucket);
  exchange.perform(intent,
                   [&](Effect& effect) { exchange.store.make_bucket(exchange.bucket, effect.changed); });
  return {.headers = {{"Location", "/" + exchange.bucket}}};
}

Response delete_bucket(Exchange& exchange) {
  exchange.perform(exchange.intent(FileOp::remove), [&](Effect& effect) {
    if (!exchange.store.keys(exchange.bucket, "").empty())
      throw Failure(409, "BucketNotEmpty", "The bucket is not empty.");
    exchange.store.remove_bucket(exchange.bucket, effect.changed);
  });
  return {204};
}

Response describe_bucket(Exchange& exchange) {
  exchange.perform(exchange.intent(), [](Effect&) {});
  if (exchange.request.method == "HEAD") return {.headers = {{"x-amz-bucket-region", "us-east-1"}}};
  return document_response(
      {exchange.request.query.contains("location") ? "LocationConstraint" : "VersioningConfiguration"});
}

Response list_objects(Exchange& exchange) {
  const bool is_v2 = exchange.request.query.contains("list-type");
  const std::string& token = exchange.parameter("continuation-token");
  const std::string marker =
      !token.empty() ? from_base64(token) : exchange.parameter(is_v2 ? "start-after" : "marker");
  Element result = start_of_listing(exchange, "ListBucketResult", "Name");
  if (!exchange.parameter("delimiter").empty())
    result.add("Delimiter", as_asked(exchange, exchange.parameter("delimiter")));
  if (!token.empty()) result.add("ContinuationToken", token);
  if (!is_v2) result.add("Marker", as_asked(exchange, marker));
  result.add("MaxKeys", std::to_string(exchange.number("max-keys", most_on_a_page)));
  Intent intent = exchange.intent();
  intent.name = BucketStore::name_of(
      exchange.bucket,
      exchange.parameter("prefix").substr(0, exchange.parameter("prefix").find_last_not_of('/') + 1));
  exchange.perform(intent, [&](Effect&) {
    const auto entries = entries_after(exchange, marker);
    const size_t count = std::min(entries.size(), page_size(exchange, "max-keys"));
    const bool is_truncated = count > 0 && count < entries.size();
    result.add("IsTruncated", is_truncated ? "true" : "false");
    if (is_v2) result.add("KeyCount", std::to_string(count));
    if (is_truncated && is_v2) result.add("NextContinuationToken", to_base64(entries[count - 1].first));
    if (is_truncated && !is_v2) result.add("NextMarker", as_asked(exchange, entries[count - 1].first));
    for (const auto& [key, is_prefix] : std::span(entries).first(count)) {
      if (const auto object = is_prefix ? std::nullopt : exchange.store.find(exchange.bucket, key))
        result.add("Contents").children = {{"Key", as_asked(exchange, key)},
                                           {"LastModified", iso_date(object->modified)},
                                           {"ETag", object->info.etag},
                                           {"Size", std::to_string(object->size)},
                                           {"StorageClass", "STANDARD"}};
    }
    for (const auto& [key, is_prefix] : std::span(entries).first(count)) {
      if (is_prefix) result.add("CommonPrefixes").add("Prefix", as_asked(exchange, key));
    }
  });
  return document_response(result);
}

Response list_multipart_uploads(Exchange& exchange) {
  Element result = start_of_listing(exchange, "ListMultipartUploadsResult", "Bucket");
  exchange.perform(exchange.intent(), [&](Effect&) {
    const std::string& key = exchange.parameter("key-marker");
    const std::string& id = exchange.parameter("upload-id-marker");
    std::vector<Upload> uploads = exchange.store.uploads();
    std::erase_if(uploads, [&](const Upload& one) {
      return one.bucket != exchange.bucket || !one.key.starts_with(exchange.parameter("prefix")) ||
             one.key < key || (one.key == key && (id.empty() || one.id <= id));
    });
    const size_t count = std::min(uploads.size(), page_size(exchange, "max-uploads"));
    result.add("IsTruncated", count < uploads.size() ? "true" : "false");
    if (count > 0) result.add("NextKeyMarker", as_asked(exchange, uploads[count - 1].key));
    if (count > 0) result.add("NextUploadIdMarker", uploads[count - 1].id);
    for (const Upload& upload : std::span(uploads).first(count))
      result.add("Upload").children = {{"Key", as_asked(exchange, upload.key)},
                                       {"UploadId", upload.id},
                                       {"Initiated", iso_date(upload.began)},
                                       {"StorageClass", "STANDARD"}};
  });
  return document_response(result);
}

}  // namespace derail::s3
