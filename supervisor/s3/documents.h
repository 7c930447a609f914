// S3's XML documents, errors and dates. Only documents.cc includes pugixml.
#pragma once

#include <vector>

#include "derail/supervisor/s3/http.h"

namespace derail::s3 {

// Is thrown, and becomes the reply.
struct Failure : std::exception {
  Failure(unsigned http_status, const char* s3_code, std::string text)
      : status(http_status), code(s3_code), message(std::move(text)) {}

  unsigned status;
  std::string code;
  std::string message;
};

struct Element {
  std::string name;
  std::string text;
  std::vector<Element> children;

  // Returns the child, which is valid until the next is added.
  Element& add(const char* child, std::string_view content = {}) {
    return children.emplace_back(Element{child, std::string(content)});
  }
  std::string text_of(std::string_view child) const;
};

// Throws a Failure if it is malformed. What lies more than two levels below the root is left out.
Element parse_document(const std::string& text);

Response document_response(const Element& root);
Response error_response(const Failure& failure);

// Times are in nanoseconds on the wall clock.
std::string iso_date(int64_t time);
std::string http_date(int64_t time);
std::optional<int64_t> parse_http_date(const std::string& text);

}  // namespace derail::s3
