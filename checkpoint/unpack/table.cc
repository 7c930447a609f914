#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <memory>

#include "derail/checkpoint/unpack/unpackers.h"

namespace derail::formats {
namespace {

void check(const leveldb::Status& status) {
  if (!status.ok()) throw Damaged("its table is damaged: " + status.ToString());
}

}  // namespace

void unpack_table(Output& output) {
  leveldb::RandomAccessFile* file = nullptr;
  check(leveldb::Env::Default()->NewRandomAccessFile("/proc/self/fd/0", &file));
  const std::unique_ptr<leveldb::RandomAccessFile> file_owner(file);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* table = nullptr;
  check(leveldb::Table::Open(options, file, input_size(), &table));
  const std::unique_ptr<leveldb::Table> table_owner(table);
  leveldb::ReadOptions reading;
  reading.verify_checksums = true;
  const std::unique_ptr<leveldb::Iterator> row(table->NewIterator(reading));
  Tree rows;
  size_t count = 0;
  for (row->SeekToFirst(); row->Valid(); row->Next(), ++count)
    rows.text(row->key().ToString()).text(row->value().ToString());
  check(row->status());
  output.finish(Tree().map(count).append(rows), input_size());
}

}  // namespace derail::formats
