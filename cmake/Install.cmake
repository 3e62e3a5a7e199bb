# The libraries, the public headers and the CMake package. In a wheel, the prefix is the package.
include(CMakePackageConfigHelpers)

set(prefix .)
if(TENLOOM_PYTHON)
  set(prefix tenloom)
endif()
set(package ${prefix}/lib/cmake/tenloom)
cmake_path(NORMAL_PATH package)

install(TARGETS ${libraries} EXPORT targets LIBRARY DESTINATION ${prefix}/lib
        INCLUDES DESTINATION ${prefix}/include)
install(DIRECTORY include/ DESTINATION ${prefix}/include)
install(EXPORT targets NAMESPACE tenloom:: FILE tenloom-config.cmake DESTINATION ${package})
write_basic_package_version_file(tenloom-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tenloom-config-version.cmake DESTINATION ${package})
