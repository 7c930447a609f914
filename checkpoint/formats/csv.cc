// CSV and TSV, as a list of rows. If the first row names the columns, the cells go by those names.
#include <csv.h>

#include <algorithm>
#include <set>

#include "derail/checkpoint/formats/formats.h"
#include "derail/core/text.h"

namespace derail::formats {
namespace {

using Row = std::vector<Value>;

constexpr size_t most_cells = 1'000'000;

struct Table {
  std::vector<Row> rows;
  Row row;
  size_t cells = 0;
};

std::vector<Row> parse_rows(const std::string& text, char delimiter) {
  const auto on_cell = [](void* cell, size_t size, void* data) {
    auto& table = *static_cast<Table*>(data);
    if (++table.cells <= most_cells)
      table.row.push_back(number_or_text({static_cast<const char*>(cell), size}));
  };
  const auto on_row = [](int, void* data) {
    auto& table = *static_cast<Table*>(data);
    if (table.cells <= most_cells) table.rows.push_back(std::exchange(table.row, {}));
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, delimiter);
  csv_set_space_func(&parser, [](unsigned char) { return 0; });
  Table table;
  const bool is_valid =
      csv_parse(&parser, text.data(), text.size(), on_cell, on_row, &table) == text.size() &&
      csv_fini(&parser, on_cell, on_row, &table) == 0;
  csv_free(&parser);
  if (!is_valid || table.cells > most_cells) throw ForeignFormat("it is no table of up to a million cells");
  return std::move(table.rows);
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
