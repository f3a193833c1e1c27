#include "models/breaks.hpp"

#include <algorithm>
#include <map>

#include "common/messages.hpp"

namespace examples::models {
namespace {

std::string kind_of(const Break& found) {
  if (found.reason == "a DDP bucket ends") return "bucket";
  return found.reason.starts_with("'fsdp_gather'") ? "gather" : "other";
}

}  // namespace

std::string count_by_kind(const std::vector<Break>& breaks) {
  std::map<std::string, int> counts;
  for (const Break& found : breaks) ++counts[kind_of(found)];
  std::string words;
  for (const auto& [kind, count] : counts) words += text(words.empty() ? "" : ", ", count, " ", kind);
  return words.empty() ? "none" : words;
}

std::string fault_in_breaks(const std::vector<Break>& breaks, const AllowedBreaks& allowed) {
  int cuts = 0;
  for (const Break& found : breaks) {
    const std::string kind = kind_of(found);
    if (kind == "bucket") {
      ++cuts;
    } else if (kind != "gather" || !allowed.gathers) {
      return text("the graph breaks", found.where.empty() ? "" : " at ", found.where, ", as ", found.reason);
    }
  }
  const int most = std::max(allowed.buckets - 1, 0), least = std::min(most, 1);
  if (cuts >= least && cuts <= most) return {};
  return text("the graph is cut at ", cuts, " buckets, expected ", least, " to ", most);
}

}  // namespace examples::models
