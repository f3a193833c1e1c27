#pragma once

#include <cctype>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "ops/table/table.hpp"
#include "weft/ops/creation.hpp"

// The sizes at which a row runs, and its inputs there. tools/op_values.py makes the same inputs from the same formulas.
namespace weft::table {

/// The k-th number of a seeded stream, in [0, 1), exact in float. This is SplitMix64.
inline double unit(std::uint64_t seed, std::uint64_t k) {
  std::uint64_t z = (seed * 0x100000001B3U + k + 1) * 0x9E3779B97F4A7C15U;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
  return static_cast<double>((z ^ (z >> 31)) >> 40) * 0x1p-24;
}

struct Case {
  std::string name;
  std::map<char, Index> sizes;
  std::uint64_t seed = 0;

  /// "2C+1" where C is 3 gives 7.
  Index term(const std::string& text) const {
    std::size_t letter = 0;
    while (letter < text.size() && std::isalpha(text[letter]) == 0) ++letter;
    if (letter == text.size()) return std::stol(text);
    const Index factor = letter == 0 ? 1 : std::stol(text.substr(0, letter));
    return factor * sizes.at(text[letter]) + (letter + 1 == text.size() ? 0 : std::stol(text.substr(letter + 1)));
  }

  Shape shape(const Input& input) const {
    Shape result;
    if (name == "scalars") return result;
    std::istringstream terms{std::string(input.shape)};
    for (std::string text; terms >> text;) result.push_back(term(text));
    return result;
  }

  double high(const Input& input) const {
    return input.values == Values::index ? static_cast<double>(term(std::string(input.bound))) : input.high;
  }

  /// Contiguous, and doubles unless indices or a mask.
  AnyTensor make(const Input& input, std::size_t position) const {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    constexpr double specials[] = {0, infinity, -infinity, std::numeric_limits<double>::quiet_NaN(), 1, -1};
    const Tensor<double> result = empty<double>(shape(input));
    const double span = high(input) - input.low;
    for (Index k = 0, count = result.numel(); k < count; ++k) {
      const double u = unit(seed * 16 + position, k);
      const volatile double reach = u * span;  // Python does not fuse this product with the sum
      const double spread = input.low + reach;
      double& value = result.data()[k] = static_cast<float>(spread);
      if (input.values == Values::whole) value = std::floor(spread + 0.5);
      if (input.values == Values::index) value = std::floor(spread);
      if (input.values == Values::mask) value = u < input.high ? 1 : 0;
      if (input.values == Values::special && static_cast<Index>(u * 0x1p24) % 12 < 6)
        value = specials[static_cast<Index>(u * 0x1p24) % 12];
    }
    if (input.values == Values::index) return cast<i64>(result);
    if (input.values == Values::mask) return cast<bool>(result);
    return result;
  }
};

inline std::string letters_of(const Row& row) {
  std::string letters;
  for (const Input& input : row.inputs) {
    for (const char c : std::string(input.shape) + std::string(input.bound)) {
      if (std::isalpha(c) != 0 && letters.find(c) == std::string::npos) letters += c;
    }
  }
  return letters;
}

/// Grows all sizes in turn while the inputs, and the work that they could mean, stay moderate.
inline Case large_case(const Row& row, Case grown, Index most_elements = 1 << 16, Index most_work = 1 << 20) {
  grown.name = "large";
  while (!grown.sizes.empty()) {
    for (auto& [letter, size] : grown.sizes) {
      size += 1 + size / 8;
      Index work = 1;
      for (const auto& entry : grown.sizes) work *= entry.second;
      if (work > most_work) return grown;
      for (const Input& input : row.inputs) {
        if (grown.shape(input).numel() > most_elements) return grown;
      }
    }
  }
  return grown;
}

/// The cases whose values are stored.
inline std::vector<Case> fixed_cases(const Row& row) {
  const std::string letters = letters_of(row);
  Case small{"small", {}}, ones{"ones", {}};
  for (std::size_t k = 0; k < letters.size(); ++k) {
    small.sizes[letters[k]] = 2 + static_cast<Index>(k % 4);
    ones.sizes[letters[k]] = 1;
  }
  std::vector<Case> cases{small};
  if (letters.empty()) return cases;
  cases.push_back(ones);
  constexpr Index widths[] = {17, 16, 15, 33, 9};
  for (std::size_t k = 0; k < letters.size(); ++k) {
    for (const Index size : {Index{0}, widths[(k + row.name.size()) % std::size(widths)]}) {
      if (size == 0 && std::islower(letters[k]) != 0) continue;
      cases.push_back(small);
      cases.back().sizes[letters[k]] = size;
      cases.back().name = letters[k] + ('=' + std::to_string(size));
    }
  }
  if (row.scales) cases.push_back(large_case(row, small));
  cases.push_back({"scalars", ones.sizes});
  for (std::size_t k = 0; k < cases.size(); ++k) cases[k].seed = k;
  return cases;
}

/// For a run against live PyTorch: mostly small sizes, with one or two long axes.
inline std::vector<Case> random_cases(const Row& row, std::uint64_t seed, int count) {
  std::vector<Case> cases;
  std::uint64_t draw = 0;
  for (const char c : row.name) seed = seed * 31 + static_cast<unsigned char>(c);
  for (int k = 0; k < count; ++k) {
    Case next{"random" + std::to_string(k), {}, static_cast<std::uint64_t>(unit(seed, draw++) * 0x1p24)};
    int long_axes = 0;
    for (const char letter : letters_of(row)) {
      const double kind = unit(seed, draw++);
      const bool is_long = kind > 0.7 && row.scales && ++long_axes <= 2;
      const auto size = static_cast<Index>(1 + unit(seed, draw++) * (is_long ? 70 : 5));
      next.sizes[letter] = kind < 0.02 && std::isupper(letter) != 0 ? 0 : size;
    }
    cases.push_back(next);
  }
  return cases;
}

}  // namespace weft::table
