#pragma once

#include <cmath>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "ops/table/cases.hpp"

// PyTorch's side of the table. To keep the files small, a tensor is stored as its shape and one weighted sum.
namespace weft::table {

struct Digest {
  std::string shape;
  double sum = 0;
  /// The sum of the terms' sizes, against which an error is measured.
  double scale = 0;
};

inline Digest digest(const Shape& shape, const std::vector<double>& values) {
  Digest result;
  for (const Index size : shape) result.shape += std::to_string(size) + 'x';
  result.shape += ':';
  for (std::size_t k = 0; k < values.size(); ++k) {
    const double value = std::isnan(values[k])   ? 3.25
                         : std::isinf(values[k]) ? std::copysign(7.5, values[k])
                                                 : values[k];
    const double term = value * (unit(1000, k) + 0.5);
    result.sum += term;
    result.scale += std::abs(term);
  }
  return result;
}

/// By "row/case": the words of its line, which are the outputs and then the gradients, or "error" if PyTorch refuses.
inline std::map<std::string, std::vector<std::string>> read_stored(const std::string& path) {
  std::map<std::string, std::vector<std::string>> stored;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t tab = line.find('\t');
    std::istringstream words(line.substr(tab + 1));
    std::vector<std::string>& entry = stored[line.substr(0, tab)];
    for (std::string word; words >> word;) entry.push_back(word);
  }
  return stored;
}

/// One line that tells tools/op_values.py what to compute.
inline void export_case(std::ostream& out, const Row& row, const Case& sizes) {
  out.precision(17);
  out << row.name << '/' << sizes.name << '\t' << row.torch << '\t' << sizes.seed << '\t';
  for (const auto& [letter, size] : sizes.sizes) out << letter << '=' << size << ' ';
  for (const Input& input : row.inputs) {
    out << '\t' << static_cast<int>(input.values) << ' ' << input.low << ' ' << sizes.high(input);
    for (const Index size : sizes.shape(input)) out << ' ' << size;
  }
  out << '\n';
}

}  // namespace weft::table
