// S3's operations, by the names in its API. Each throws a Failure for an error.
#pragma once

#include "derail/supervisor/s3/exchange.h"

namespace derail::s3 {

// Finds the operation, and gives its reply or its error.
Response answer(Exchange& exchange);

// objects.cc
Response get_object(Exchange& exchange);  // Also HeadObject.
Response put_object(Exchange& exchange);
Response copy_object(Exchange& exchange);
Response delete_object(Exchange& exchange);
Response delete_objects(Exchange& exchange);

// The headers of a request that stay with its object.
Fields object_headers(const Exchange& exchange);
// The object that x-amz-copy-source names, if the request's conditions on it hold.
Stored copy_source(Exchange& exchange);
// For within `perform`. Throws if If-Match or If-None-Match forbids the write.
void check_write_conditions(const Exchange& exchange);
// The offset and the size. Nothing unless the header asks for one range in a valid way.
std::optional<std::pair<uint64_t, uint64_t>> range_in(const std::string& header, uint64_t size);
// "ChecksumCRC32" and so on, for the checksums among the headers.
void add_checksums(const Fields& headers, Element& parent);

// uploads.cc
Response create_multipart_upload(Exchange& exchange);
Response upload_part(Exchange& exchange);  // Also UploadPartCopy.
Response complete_multipart_upload(Exchange& exchange);
Response abort_multipart_upload(Exchange& exchange);
Response list_parts(Exchange& exchange);

// buckets.cc
Response list_buckets(Exchange& exchange);
Response create_bucket(Exchange& exchange);
Response delete_bucket(Exchange& exchange);
Response describe_bucket(Exchange& exchange);  // HeadBucket, GetBucketLocation and GetBucketVersioning.
Response list_objects(Exchange& exchange);     // Both versions.
Response list_multipart_uploads(Exchange& exchange);

// How many entries fit on the page, by this parameter. For within `perform`.
size_t page_size(const Exchange& exchange, const std::string& parameter);

}  // namespace derail::s3
