// CSV and TSV, as a list of rows. If the first row names the columns, the cells go by those names.
#include <algorithm>
#include <boost/spirit/home/x3.hpp>
#include <set>
#include <utility>

#include "derail/checkpoint/formats/formats.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

using Row = std::vector<Value>;

constexpr size_t most_cells = 1'000'000;

// As in RFC 4180, with any line ending. Empty lines are no rows.
std::vector<Row> parse_rows(const std::string& text, char delimiter) {
  namespace x3 = boost::spirit::x3;
  const auto quoted = '"' >> *(~x3::char_('"') | ('"' >> x3::char_('"'))) >> '"';
  const auto bare = *(~x3::char_("\"\r\n") - delimiter);
  std::vector<Row> rows;
  size_t cells = 0;
  const char* at = text.data();
  const char* const end = at + text.size();
  while (!x3::parse(at, end, *x3::eol) || at != end) {
    rows.emplace_back();
    do {
      std::string cell;
      const bool is_cell =
          at != end && *at == '"' ? x3::parse(at, end, quoted, cell) : x3::parse(at, end, bare, cell);
      if (!is_cell || ++cells > most_cells || !x3::parse(at, end, &(x3::lit(delimiter) | x3::eol | x3::eoi)))
        throw ForeignFormat("it is no table of up to a million cells");
      rows.back().push_back(number_or_text(cell));
    } while (x3::parse(at, end, delimiter));
  }
  return rows;
}

bool has_header(const std::vector<Row>& rows) {
  std::set<std::string> names;
  return rows.size() > 1 && rows[1].size() == rows[0].size() &&
         std::all_of(rows[0].begin(), rows[0].end(), [&](const Value& cell) {
           return cell.kind == Value::Kind::text && cell.text.size() < 256 && names.insert(cell.text).second;
         });
}

}  // namespace

Value read_csv(const File& file, ReadContext& context) {
  if (file.bytes.size() > most_text_bytes) throw ForeignFormat("it is too large to be read as a table");
  std::vector<Row> rows =
      parse_rows(file.bytes.head(most_text_bytes), lowercase(file.name).ends_with(".tsv") ? '\t' : ',');
  const Row header = has_header(rows) ? rows[0] : Row();
  std::vector<Value> items;
  for (size_t index = header.empty() ? 0 : 1; index < rows.size(); ++index) {
    std::vector<Entry> cells;
    for (Value& cell : std::exchange(rows[index], {})) {
      const size_t column = cells.size();
      Key key = column < header.size() ? Key{Key::Kind::text, header[column].text}
                                       : Key{Key::Kind::position, std::to_string(column)};
      context.spend_memory(ReadContext::value_bytes + key.text.size() + cell.text.size());
      cells.push_back({std::move(key), std::move(cell)});
    }
    items.push_back(map_value(std::move(cells)));
  }
  return list_value(std::move(items));
}

}  // namespace derail::formats
