#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <type_traits>
#include <utility>

#include "bert/text_file.hpp"
#include "common/messages.hpp"

namespace examples::bert {

/// A part of a JSON file, whose errors name the file and the setting. A setting that is null counts as absent.
struct Settings {
  std::string file;
  nlohmann::json values = nlohmann::json::object();

  static Settings read(const std::filesystem::path& path) {
    const auto check_depth = [&](int depth, auto /*event*/, const auto& /*value*/) {
      if (depth > 64) fail(path, " nests more than 64 levels deep.");
      return true;
    };
    try {
      return {path, nlohmann::json::parse(read_text(path), check_depth)};
    } catch (const nlohmann::json::exception& error) {
      const std::string reason = error.what();
      fail(path, " is not valid JSON: ", reason.substr(reason.find(' ') + 1, 300), ".");
    }
  }

  bool has(const std::string& key) const {
    if (!values.is_object()) fail(file, " has ", values.dump().substr(0, 60), ", expected an object: {...}.");
    return values.contains(key) && !values.at(key).is_null();
  }

  [[noreturn]] void reject(const std::string& key, const auto&... expected) const {
    fail(file, ": '", key, "' is ", has(key) ? values.at(key).dump().substr(0, 60) : "missing", ", expected ",
         expected..., ".");
  }

  Settings part(const std::string& key) const { return has(key) ? Settings{file, values.at(key)} : Settings{file}; }

  bool flag(const std::string& key, bool otherwise) const {
    if (has(key) && !values.at(key).is_boolean()) reject(key, "true or false");
    return has(key) ? values.at(key).get<bool>() : otherwise;
  }

  std::string word(const std::string& key, const std::string& otherwise = "") const {
    if (has(key) && !values.at(key).is_string()) reject(key, "a string");
    return has(key) ? values.at(key).get<std::string>() : otherwise;
  }

  /// Leaves `number` as it is if the setting is absent.
  template <class T>
  void read_number(const std::string& key, T& number, std::int64_t least, std::int64_t most) const {
    if (!has(key)) return;
    const auto& value = values.at(key);
    constexpr bool whole = std::is_integral_v<T>;
    if (!(whole ? value.is_number_integer() : value.is_number()) || value.get<double>() < least ||
        value.get<double>() > most) {
      reject(key, whole ? "a whole" : "a", " number from ", least, " to ", most);
    }
    number = value.get<T>();
  }
};

}  // namespace examples::bert
