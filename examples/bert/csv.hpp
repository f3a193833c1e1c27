#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

namespace examples::bert {

/// In one row.
inline constexpr std::size_t most_csv_fields = 1'000'000;

/// The named columns of a CSV file, whose first row has the names, in any case. Fields are set apart by commas,
/// semicolons or tabs, and are trimmed. Blank rows are skipped. Any other row must have something in each named column.
std::vector<std::vector<std::string>> read_columns(const std::filesystem::path& path,
                                                   const std::vector<std::string>& names);

}  // namespace examples::bert
