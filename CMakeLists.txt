cmake_minimum_required(VERSION 3.21...4.0)
project(tenloom VERSION 0.1.0 LANGUAGES CXX)

option(TENLOOM_COMPILER "Build the compiler, and not the runtime alone" ON)
option(TENLOOM_PYTHON "Build the Python extension" OFF)
option(TENLOOM_TESTS "Build the C++ tests, and treat warnings as errors" OFF)
set(TENLOOM_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TENLOOM_LLVM_CONFIG "" CACHE STRING "The llvm-config to use; by default the newest found")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/Toolchain.cmake)
find_package(Threads REQUIRED)

# A library of the sources in some folders of src/, which C and C++ programs know as tenloom::<role>.
function(tenloom_library name role)
  list(TRANSFORM ARGN PREPEND src/ OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/src>")
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_compile_options(${name} PRIVATE ${TENLOOM_WARNINGS} -fno-semantic-interposition)
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
    LINKER:-Bsymbolic-functions,--gc-sections,--as-needed)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH $ORIGIN EXPORT_NAME ${role})
  set(libraries ${libraries} ${name} PARENT_SCOPE)
endfunction()

tenloom_library(tenloom_runtime runtime runtime contrib)
target_link_libraries(tenloom_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

if(TENLOOM_COMPILER)
  include(cmake/Dependencies.cmake)
  tenloom_library(tenloom compiler ir arith schedule te graph autoschedule lower codegen driver)
  target_link_libraries(tenloom PUBLIC tenloom_runtime PRIVATE ${TENLOOM_LLVM_LIBRARIES} ${CMAKE_DL_LIBS})
  target_link_options(tenloom PRIVATE LINKER:--exclude-libs=ALL,--build-id=sha1)
  # Only these files see the dependencies, so that the others compile alike for every LLVM.
  file(GLOB llvm_sources CONFIGURE_DEPENDS src/codegen/llvm/*.cpp src/ir/hash.cpp)
  set_source_files_properties(${llvm_sources} PROPERTIES
    COMPILE_OPTIONS "-isystem;${TENLOOM_LLVM_INCLUDE}" COMPILE_DEFINITIONS "${TENLOOM_LLVM_DEFINITIONS}")
  # It derives from classes of LLVM, which may have been built without their type information.
  set_property(SOURCE src/codegen/llvm/linked_code.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-rtti)
  set_source_files_properties(src/ir/json.cpp PROPERTIES COMPILE_OPTIONS "${TENLOOM_JSON_OPTIONS}")
endif()

include(cmake/Install.cmake)
if(TENLOOM_PYTHON)
  add_subdirectory(python)
endif()
if(TENLOOM_TESTS)
  add_subdirectory(tests)
endif()
