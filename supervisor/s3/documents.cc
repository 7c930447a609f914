#include "derail/supervisor/s3/documents.h"

#include <fmt/chrono.h>

#include <pugixml.hpp>
#include <sstream>

namespace derail::s3 {
namespace {

constexpr int64_t second = 1'000'000'000;

Element element_of(pugi::xml_node node, int levels) {
  Element element{node.name(), node.text().get()};
  for (const pugi::xml_node child : node.children()) {
    if (levels > 0 && child.type() == pugi::node_element)
      element.children.push_back(element_of(child, levels - 1));
  }
  return element;
}

pugi::xml_node append(pugi::xml_node parent, const Element& element) {
  pugi::xml_node node = parent.append_child(element.name.c_str());
  if (!element.text.empty()) node.text().set(element.text.c_str());
  for (const Element& child : element.children) append(node, child);
  return node;
}

}  // namespace

std::string Element::text_of(std::string_view child) const {
  for (const Element& one : children) {
    if (one.name == child) return one.text;
  }
  return "";
}

Element parse_document(const std::string& text) {
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_ws_pcdata_single))
    throw Failure(400, "MalformedXML", "The request's XML is not well-formed.");
  return element_of(document.document_element(), 2);
}

Response document_response(const Element& root) {
  pugi::xml_document document;
  pugi::xml_node top = append(document, root);
  if (root.name != "Error") top.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
  std::ostringstream text;
  text << R"(<?xml version="1.0" encoding="UTF-8"?>)" << '\n';
  document.save(text, "",
                pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  return {.headers = {{"Content-Type", "application/xml"}}, .text = text.str()};
}

Response error_response(const Failure& failure) {
  Response response =
      document_response({"Error", "", {{"Code", failure.code}, {"Message", failure.message}}});
  response.status = failure.status;
  return response;
}

std::string iso_date(int64_t time) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(time / second), time % second / 1'000'000);
}

std::string http_date(int64_t time) {
  return fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(time / second));
}

std::optional<int64_t> parse_http_date(const std::string& text) {
  std::tm date{};
  if (strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return std::nullopt;
  return std::clamp<int64_t>(timegm(&date), 0, INT64_MAX / second) * second;
}

}  // namespace derail::s3
