// A SQLite database as its schema and its tables. Rows are in the order of their primary key, or else of
// their rowid. Free pages, counters and the contents of indexes are left out.
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <memory>

#include "derail/checkpoint/unpack/unpackers.h"
#include "derail/core/descriptor.h"
#include "derail/core/files.h"

namespace derail::formats {
namespace {

using Row = sqlite3_stmt*;

constexpr size_t header_bytes = 100;
constexpr size_t journal_mode_offset = 18;  // Two bytes, which are 2 with a write-ahead log.
constexpr size_t longest_inline_blob = 1024;

class Database {
 public:
  explicit Database(const std::string& name) {
    check(sqlite3_open_v2(name.c_str(), &handle_, SQLITE_OPEN_READWRITE, nullptr));
    sqlite3_db_config(handle_, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  }
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database() { sqlite3_close(handle_); }

  void use_image(unsigned char* bytes, int64_t size) {
    check(sqlite3_deserialize(handle_, "main", bytes, size, size, SQLITE_DESERIALIZE_READONLY));
  }

  // Returns the count of rows.
  size_t each_row(const std::string& query, const std::function<void(Row)>& use = {}) {
    Row row = nullptr;
    check(sqlite3_prepare_v2(handle_, query.c_str(), -1, &row, nullptr));
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(row, sqlite3_finalize);
    size_t count = 0;
    for (; check(sqlite3_step(row)) == SQLITE_ROW; ++count) {
      if (use) use(row);
    }
    return count;
  }

 private:
  int check(int code) const {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return code;
    const std::string why = std::string("SQLite says: ") + sqlite3_errmsg(handle_);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) throw Damaged(why);
    throw Unsupported(why);
  }

  sqlite3* handle_ = nullptr;
};

std::string text_in(Row row, int column) {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(row, column));
  return std::string(std::string_view(bytes, sqlite3_column_bytes(row, column)));
}

// `format` has one %w or %Q, which quote a name and a text.
std::string with_name(const char* format, const std::string& name) {
  const std::unique_ptr<char, decltype(&sqlite3_free)> text(sqlite3_mprintf(format, name.c_str()),
                                                            sqlite3_free);
  return text.get();
}

void add_cell(Row row, int column, Tree& tree, Output& output) {
  const int type = sqlite3_column_type(row, column);
  if (type == SQLITE_NULL) return void(tree.none());
  if (type == SQLITE_INTEGER) return void(tree.integer(sqlite3_column_int64(row, column)));
  if (type == SQLITE_FLOAT) return void(tree.real(sqlite3_column_double(row, column)));
  if (type == SQLITE_TEXT) return void(tree.text(text_in(row, column)));
  const auto* start = static_cast<const char*>(sqlite3_column_blob(row, column));
  const std::string_view bytes(start, sqlite3_column_bytes(row, column));
  if (bytes.size() <= longest_inline_blob) return void(tree.blob(bytes));
  output.write(bytes);
  tree.stored_blob(output.since(output.size() - bytes.size()));
}

Tree read_table(Database& database, const std::string& table, Output& output) {
  std::string order;
  database.each_row(
      with_name("SELECT name FROM pragma_table_info(%Q) WHERE pk > 0 ORDER BY pk", table),
      [&](Row row) { order += with_name(order.empty() ? "\"%w\"" : ", \"%w\"", text_in(row, 0)); });
  Tree rows;
  const size_t count = database.each_row(
      with_name("SELECT * FROM \"%w\" ORDER BY ", table) + (order.empty() ? "_rowid_" : order), [&](Row row) {
        rows.map(sqlite3_column_count(row));
        for (int column = 0; column < sqlite3_column_count(row); ++column)
          add_cell(row, column, rows.text(sqlite3_column_name(row, column)), output);
      });
  return std::move(Tree().list(count).append(rows));
}

int64_t pragma(Database& database, const std::string& name) {
  int64_t value = 0;
  database.each_row("PRAGMA " + name, [&](Row row) { value = sqlite3_column_int64(row, 0); });
  return value;
}

}  // namespace

void recover_sqlite(const std::vector<std::string>& suffixes) {
  std::string folder = std::filesystem::temp_directory_path() / "derail-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw_errno("create", folder);
  const std::unique_ptr<const char, void (*)(const char*)> remover(folder.c_str(), [](const char* path) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
  });
  const auto copy = [&](int from, const std::string& suffix) {
    const std::string name = folder + "/copy" + suffix;
    std::filesystem::copy_file("/proc/self/fd/" + std::to_string(from), name);
    std::filesystem::permissions(name, std::filesystem::perms::owner_all);
  };
  copy(STDIN_FILENO, "");
  for (int from = STDERR_FILENO + 1; const std::string& suffix : suffixes) copy(from++, suffix);
  Database(folder + "/copy").each_row("PRAGMA journal_mode = DELETE");
  checked(dup2(open_file(folder + "/copy", O_RDONLY).get(), STDIN_FILENO), "read", "a temporary file");
}

void unpack_sqlite(Output& output) {
  const uint64_t size = input_size();
  if (size < header_bytes) throw Damaged("it is cut short");
  auto* image = static_cast<unsigned char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0));
  if (image == MAP_FAILED || mprotect(image, header_bytes, PROT_READ | PROT_WRITE) < 0)
    throw_errno("map", "the database");
  image[journal_mode_offset] = image[journal_mode_offset + 1] = 1;  // An image in memory can have no log.
  Database database(":memory:");
  database.use_image(image, static_cast<int64_t>(size));
  database.each_row("PRAGMA temp_store = MEMORY");
  database.each_row("PRAGMA quick_check(1)", [](Row row) {
    if (text_in(row, 0) != "ok") throw Damaged("SQLite finds it damaged");
  });

  Tree schema;
  Tree tables;
  size_t table_count = 0;
  const size_t schema_count = database.each_row(
      "SELECT type, name, sql, rootpage FROM sqlite_schema WHERE sql NOT NULL ORDER BY name", [&](Row row) {
        schema.text(text_in(row, 0) + " " + text_in(row, 1)).text(text_in(row, 2));
        // A virtual table has no pages, and keeps its rows in ordinary ones.
        if (text_in(row, 0) != "table" || sqlite3_column_int(row, 3) == 0) return;
        tables.text(text_in(row, 1)).append(read_table(database, text_in(row, 1), output));
        ++table_count;
      });
  Tree tree;
  tree.map(table_count + 1)
      .append(tables)
      .extension(UnpackerExtension::detail, "<schema>")
      .map(schema_count + 2)
      .append(schema);
  for (const char* name : {"user_version", "application_id"}) tree.text(name).integer(pragma(database, name));
  output.finish(tree, pragma(database, "page_count") * pragma(database, "page_size"));
}

}  // namespace derail::formats
