// The examples' readers of text in any encoding, and of CSV.
// build: examples/bert/csv.cpp examples/bert/text_file.cpp -lutf8proc

#include "bert/csv.hpp"

#include "bert/text_file.hpp"
#include "fuzz/harness.hpp"

namespace fuzz::csv {

using namespace examples::bert;
using Columns = std::vector<std::vector<std::string>>;

/// As a Windows program saves it: with a byte-order mark, and \r\n for each line end.
std::string encoded(std::string_view content, int unit_bytes, bool big_endian) {
  std::string bytes;
  const auto put = [&](char32_t unit) {
    for (int k = 0; k < unit_bytes; ++k) bytes += static_cast<char>(unit >> 8 * (big_endian ? unit_bytes - 1 - k : k));
  };
  put(0xFEFF);
  for (const char32_t point : code_points(content)) {
    const bool is_pair = unit_bytes == 2 && point > 0xFFFF;
    if (point == '\n') put('\r');
    if (is_pair) put(0xD800 + ((point - 0x10000) >> 10));
    put(is_pair ? 0xDC00 + (point & 0x3FF) : point);
  }
  return bytes;
}

std::string file_of(const Columns& columns, char separator) {
  std::string file = std::string("row") + separator + "text" + separator + "label\n";
  for (std::size_t row = 0; row < columns[0].size(); ++row) {
    file += std::to_string(row);
    for (const auto& column : columns) {
      file += {separator, '"'};
      for (const char c : column[row]) file.append(c == '"' ? 2 : 1, c);
      file += '"';
    }
    file += '\n';
  }
  return file;
}

std::vector<std::string> seeds() {
  const std::string file = file_of({{"a, b; c", "say \"hi\"\nagain", "caf\u00e9 \U0001F600"}, {"x", "y", "x"}}, ',');
  return {file,
          encoded(file, 2, false),
          encoded(file, 2, true).substr(2),
          encoded(file, 4, true),
          "\uFEFFText;Label;\r\n a ;x;\r\n;;\r\n",
          "sep=|\nlabel|text\nx|5\" nail\n",
          "text\tlabel\na\tb"};
}

Columns columns_of(std::string_view file) {
  try {
    return read_columns(as_file(file), {"text", "label"});
  } catch (const std::runtime_error& refusal) {
    require(accepts<std::runtime_error>([&] { code_points(refusal.what()); }), "a message is valid UTF-8");
    throw;
  }
}

void check(std::string_view bytes) {
  std::string content;
  if (!accepts<std::runtime_error>([&] { content = read_text(as_file(bytes)); })) return;
  require(content.find_first_of(std::string_view("\r\0", 2)) == std::string::npos, "text has no \\r and no zero");
  const std::size_t choice = bytes.size();
  require(read_text(as_file(encoded(content, choice % 2 == 0 ? 2 : 4, choice % 4 < 2))) == content,
          "text reads the same in another encoding");

  Columns columns;
  if (!accepts<std::runtime_error>([&] { columns = columns_of(bytes); })) return;
  require(columns.size() == 2 && columns[0].size() == columns[1].size(), "the columns are equally long");
  const std::string file = file_of(columns, ",;\t"[choice % 3]);
  require(columns_of(file) == columns, "the columns read the same once they are written again");
  Columns twice = columns;
  for (int k = 0; k < 2; ++k) twice[k].insert(twice[k].end(), columns[k].begin(), columns[k].end());
  require(columns_of("\uFEFF" + file + "\uFEFF" + file) == twice, "files that are joined give the rows of both");
}

const Target target(seeds, check);

}  // namespace fuzz::csv
