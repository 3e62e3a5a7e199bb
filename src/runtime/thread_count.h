// Finds the CPU quota of a container, which limits the default number of threads.
#pragma once

#include <optional>
#include <string>

namespace tenloom {

/// The tightest CPU quota, rounded up to whole CPUs, among the cgroups listed in the file
/// `membership` and their ancestors, with the hierarchy mounted at `mount`.
std::optional<int> cgroup_cpu_limit(const std::string& membership, const std::string& mount);

}  // namespace tenloom
