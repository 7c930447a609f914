#include "derail/supervisor/s3/operations.h"

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/ranges.h"
#include "derail/core/storage_paths.h"
#include "derail/core/text.h"

namespace derail::s3 {
namespace {

constexpr size_t longest_key = 1024;

enum class Level { service, bucket, object };

struct Operation {
  const char* name;
  std::string_view method;
  Level level;
  Response (*run)(Exchange&);
  std::string selector;                 // The parameter that it needs, if any.
  std::vector<std::string> parameters;  // The others that it may have.
  bool copies = false;
};

const std::vector<Operation>& operations() {
  using enum Level;
  static const std::vector<Operation> all = {
      {"ListBuckets", "GET", service, list_buckets},
      {"CreateBucket", "PUT", bucket, create_bucket},
      {"DeleteBucket", "DELETE", bucket, delete_bucket},
      {"HeadBucket", "HEAD", bucket, describe_bucket},
      {"GetBucketLocation", "GET", bucket, describe_bucket, "location"},
      {"GetBucketVersioning", "GET", bucket, describe_bucket, "versioning"},
      {"ListObjects",
       "GET",
       bucket,
       list_objects,
       "",
       {"prefix", "delimiter", "max-keys", "encoding-type", "marker"}},
      {"ListObjectsV2",
       "GET",
       bucket,
       list_objects,
       "list-type",
       {"prefix", "delimiter", "max-keys", "encoding-type", "continuation-token", "start-after",
        "fetch-owner"}},
      {"ListMultipartUploads",
       "GET",
       bucket,
       list_multipart_uploads,
       "uploads",
       {"prefix", "max-uploads", "encoding-type", "key-marker", "upload-id-marker"}},
      {"DeleteObjects", "POST", bucket, delete_objects, "delete"},
      {"GetObject", "GET", object, get_object},
      {"HeadObject", "HEAD", object, get_object},
      {"PutObject", "PUT", object, put_object},
      {"CopyObject", "PUT", object, copy_object, "", {}, true},
      {"DeleteObject", "DELETE", object, delete_object},
      {"CreateMultipartUpload", "POST", object, create_multipart_upload, "uploads"},
      {"UploadPart", "PUT", object, upload_part, "uploadId", {"partNumber"}},
      {"UploadPartCopy", "PUT", object, upload_part, "uploadId", {"partNumber"}, true},
      {"CompleteMultipartUpload", "POST", object, complete_multipart_upload, "uploadId"},
      {"AbortMultipartUpload", "DELETE", object, abort_multipart_upload, "uploadId"},
      {"ListParts", "GET", object, list_parts, "uploadId", {"max-parts", "part-number-marker"}},
  };
  return all;
}

// Those of signed URLs, and a name that some clients add for their own logs.
bool is_passed_over(const std::string& parameter) {
  return lowercase(parameter).starts_with("x-amz-") || parameter == "x-id" || parameter == "AWSAccessKeyId" ||
         parameter == "Signature" || parameter == "Expires";
}

bool is_meant(const Operation& operation, const Exchange& exchange) {
  const Request& request = exchange.request;
  const Level level = exchange.bucket.empty() ? Level::service
                      : exchange.key.empty()  ? Level::bucket
                                              : Level::object;
  return operation.method == request.method && operation.level == level &&
         operation.copies == request.headers.contains("x-amz-copy-source") &&
         !request.headers.contains("x-amz-write-offset-bytes") &&
         (operation.selector.empty() || request.query.contains(operation.selector)) &&
         std::ranges::all_of(request.query, [&](const auto& given) {
           return given.first == operation.selector || contains(operation.parameters, given.first) ||
                  is_passed_over(given.first);
         });
}

Response run(Exchange& exchange) {
  const std::string& path = exchange.request.path;
  const size_t slash = std::min(path.find('/', 1), path.size());
  exchange.bucket = path.substr(0, slash).erase(0, 1);
  exchange.key = path.substr(slash).erase(0, 1);
  if (!exchange.bucket.empty() && !is_a_bucket_name(exchange.bucket))
    throw Failure(400, "InvalidBucketName", "That is no bucket's name.");
  if (exchange.key.size() > longest_key)
    throw Failure(400, "KeyTooLongError", "A key has at most 1,024 bytes.");
  const auto operation =
      std::ranges::find_if(operations(), [&](const Operation& one) { return is_meant(one, exchange); });
  if (operation == operations().end()) {
    std::string unknown = exchange.request.method;
    for (const auto& [name, value] : exchange.request.query)
      unknown += is_passed_over(name) ? "" : " ?" + name;
    exchange.operation = unknown.c_str();
    exchange.report(Intent::Problem::unknown_operation);
    exchange.operation = "";
    throw Failure(501, "NotImplemented", "derail does not serve this operation.");
  }
  exchange.operation = operation->name;
  if (operation->level != Level::service && operation->run != create_bucket &&
      !exchange.store.has_bucket(exchange.bucket)) {
    exchange.report(Intent::Problem::unknown_bucket);
    throw Failure(404, "NoSuchBucket",
                  "derail serves only the buckets that `checkpoints` and the outputs name.");
  }
  return operation->run(exchange);
}

}  // namespace

Response answer(Exchange& exchange) {
  try {
    return run(exchange);
  } catch (const Failure& failure) {
    return error_response(failure);
  } catch (const SystemError& error) {
    return error_response({500, "InternalError", error.what()});
  }
}

}  // namespace derail::s3
