// One request on its way to a reply, with what all operations share.
#pragma once

#include <functional>

#include "derail/core/frames.h"
#include "derail/supervisor/s3/bucket_store.h"
#include "derail/supervisor/s3/documents.h"
#include "derail/supervisor/s3/protocol.h"

namespace derail::s3 {

// Is thrown to break the client's connection with no reply.
struct Disconnect : std::exception {};

struct Exchange {
  const BucketStore& store;
  HttpConnection& client;
  FrameReader& supervisor;
  Request request;
  std::string bucket;
  std::string key;
  const char* operation = "";
  bool has_short_pages = false;  // Once the supervisor has decided.

  const std::string& header(const std::string& name) const { return value_of(request.headers, name); }
  const std::string& parameter(const std::string& name) const { return value_of(request.query, name); }
  // Throws a Failure unless it is absent or in the range.
  int64_t number(const std::string& name, int64_t otherwise, int64_t least = 0,
                 int64_t most = INT32_MAX) const;

  // Checks the body against the request's checksums, and returns those with its ETag.
  ObjectInfo receive(const std::function<void(std::string_view)>& take);
  Element receive_document();

  // For the object, as a look that is not journalled.
  Intent intent() const { return {operation, BucketStore::name_of(bucket, key)}; }
  Intent intent(FileOp op) const { return {operation, BucketStore::name_of(bucket, key), op, true}; }

  // Runs `action` once the supervisor lets it, or throws what a fault calls for.
  void perform(const Intent& intent, const std::function<void(Effect&)>& action);
  void report(Intent::Problem problem);
};

}  // namespace derail::s3
