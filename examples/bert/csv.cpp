#include "bert/csv.hpp"

#include <strings.h>

#include <algorithm>
#include <string_view>

#include "bert/text_file.hpp"
#include "common/messages.hpp"

namespace examples::bert {
namespace {

using Row = std::vector<std::string>;

constexpr std::string_view byte_order_mark = "\uFEFF";

/// Whichever of the three comes most often outside quotes, in the first line that has one.
char separator_of(std::string_view content) {
  constexpr std::string_view candidates = ",;\t";
  std::size_t counts[3] = {};
  bool quoted = false, has_name = false;
  for (const char c : content) {
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '\n' && has_name) break;
    if (const auto k = candidates.find(c); k != std::string_view::npos) {
      ++counts[k];
    } else if (c == '\n') {
      std::ranges::fill(counts, 0);
    } else if (c != ' ') {
      has_name = true;
    }
  }
  return candidates[std::ranges::max_element(counts) - counts];
}

class CsvReader {
 public:
  CsvReader(std::string name, std::string_view content) : name_(std::move(name)), rest_(content) {
    const bool declared = rest_.starts_with("sep=") && rest_.find('\n') == 5;  // as Excel has it
    separator_ = declared ? rest_[4] : separator_of(rest_);
    if (declared) take(6);
  }

  /// The next row that is not blank, or an empty one at the end.
  Row next() {
    while (!rest_.empty()) {
      row_line_ = line_;
      if (rest_.starts_with(byte_order_mark)) take(byte_order_mark.size());  // of a file that was joined on
      Row row{field()};
      while (skip(separator_)) {
        if (row.size() == most_csv_fields)
          reject("the row has more than ", most_csv_fields, " fields, which is the limit.");
        row.push_back(field());
      }
      skip('\n');
      if (!std::ranges::all_of(row, &std::string::empty)) return row;
    }
    return {};
  }

  /// Blames the last row.
  [[noreturn]] void reject(const auto&... cause) const { fail(name_, ", line ", row_line_, ": ", cause...); }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    return taken;
  }

  bool skip(char c) { return rest_.starts_with(c) && !take(1).empty(); }

  std::string_view take_unquoted() {
    const char ends[] = {separator_, '\n', '\0'};
    return trimmed(take(rest_.find_first_of(ends)));
  }

  std::string field() {
    take(rest_.find_first_not_of(' '));
    if (!skip('"')) return std::string(take_unquoted());
    std::string value;
    for (;; value += '"') {
      value += take(rest_.find('"'));
      if (!skip('"')) reject("a quote opens a field, and nothing closes it.");
      if (!skip('"')) break;
    }
    if (!take_unquoted().empty()) {
      reject("a quoted field goes on after its closing quote", line_ > row_line_ ? text(" on line ", line_) : "",
             ". Close each field's quotes, and write a quote inside them as \"\".");
    }
    return std::string(trimmed(value));
  }

  std::string name_;
  std::string_view rest_;
  char separator_;
  std::size_t line_ = 1, row_line_ = 1;
};

/// At most `most` bytes, and only whole characters.
std::string_view start_of(std::string_view heading, std::size_t most) {
  while (most < heading.size() && (heading[most] & 0xC0) == 0x80) --most;
  return heading.substr(0, most);
}

std::size_t column_named(const std::string& name, const Row& header, const CsvReader& reader) {
  const auto fits = [&](const std::string& heading) { return strcasecmp(heading.c_str(), name.c_str()) == 0; };
  const auto count = std::ranges::count_if(header, fits);
  if (count > 1) reader.reject(count, " columns are named '", name, "', expected one.");
  if (count == 0) {
    std::string found;
    for (std::size_t k = 0; k < header.size() && found.size() < 200; ++k) {
      found += text(k == 0 ? "'" : ", '", start_of(header[k], 60), "'");
    }
    reader.reject("no column is named '", name, "'. The first row must name the columns, and has ", found, ".");
  }
  return std::ranges::find_if(header, fits) - header.begin();
}

}  // namespace

std::vector<std::vector<std::string>> read_columns(const std::filesystem::path& path,
                                                   const std::vector<std::string>& names) {
  const std::string content = read_text(path);
  CsvReader reader(path, content);
  Row header = reader.next();
  if (header.empty()) fail(path, " is empty, expected a row that names the columns.");
  while (header.back().empty()) header.pop_back();
  std::vector<std::size_t> places(names.size());
  for (std::size_t k = 0; k < names.size(); ++k) places[k] = column_named(names[k], header, reader);

  std::vector<std::vector<std::string>> columns(names.size());
  for (Row row = reader.next(); !row.empty(); row = reader.next()) {
    while (row.size() > header.size() && row.back().empty()) row.pop_back();
    if (row == header) continue;  // files that were joined end to end
    if (row.size() != header.size()) {
      reader.reject("the row has ", row.size(), row.size() == 1 ? " field" : " fields", ", expected ", header.size(),
                    ". A field with a ", row.size() > header.size() ? "separator" : "line break", " needs quotes.");
    }
    for (std::size_t k = 0; k < names.size(); ++k) {
      if (row[places[k]].empty()) reader.reject("the column '", header[places[k]], "' is empty.");
      columns[k].push_back(row[places[k]]);
    }
  }
  return columns;
}

}  // namespace examples::bert
