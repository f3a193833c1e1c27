#pragma once

#include <filesystem>
#include <string_view>

namespace examples {

/// Makes `folder` and tries writing there, so that a bad one is found before the work and not after it.
void prepare_output_folder(const std::filesystem::path& folder);

/// Whatever happens, `path` is left wholly old or wholly new.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace examples
