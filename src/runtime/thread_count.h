#pragma once

#include <optional>
#include <string>

namespace tenloom {

/// The whole CPUs that the tightest quota allows, among the cgroups listed in the file
/// `membership` and their ancestors, with the hierarchy mounted at `mount`.
std::optional<int> cgroup_cpu_limit(const std::string& membership, const std::string& mount);

}  // namespace tenloom
