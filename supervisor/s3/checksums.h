// The digests that S3 knows, and their spellings.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace derail::s3 {

class Checksum {
 public:
  virtual ~Checksum() = default;
  virtual void add(std::string_view bytes) = 0;
  virtual std::string finish() = 0;  // The digest's bytes, with the most significant first.
};

// As in the header x-amz-checksum-NAME.
const std::vector<std::string>& checksum_names();

// For one of those, or "md5".
std::unique_ptr<Checksum> make_checksum(const std::string& name);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::string from_base64(std::string_view text);  // Empty if it is malformed.

}  // namespace derail::s3
