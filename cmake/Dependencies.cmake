# Finds LLVM's static libraries and nlohmann-json.

# Sets `result` to what llvm-config prints, as a list; to nothing if it fails.
function(ask_llvm program result)
  execute_process(COMMAND ${program} ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE status
                  ERROR_QUIET OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    set(answer "")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

if(TENLOOM_LLVM_CONFIG)
  set(candidates ${TENLOOM_LLVM_CONFIG})
else()
  set(candidates llvm-config)
  foreach(version RANGE 14 22)
    list(APPEND candidates llvm-config-${version})
  endforeach()
endif()
set(llvm_version 14)
foreach(candidate IN LISTS candidates)
  ask_llvm(${candidate} version --version)
  ask_llvm(${candidate} include --includedir)
  ask_llvm(${candidate} core --link-static --libfiles core)
  if(core AND version VERSION_GREATER_EQUAL llvm_version AND EXISTS "${include}/llvm-c/Core.h")
    set(llvm_config ${candidate})
    set(llvm_version ${version})
    set(TENLOOM_LLVM_INCLUDE ${include})
  endif()
endforeach()
if(NOT llvm_config)
  message(FATAL_ERROR "Tenloom needs the headers and static libraries of LLVM 14 to 22. On Debian "
                      "or Ubuntu: apt-get install llvm-dev. For one installed elsewhere, set "
                      "TENLOOM_LLVM_CONFIG to its llvm-config.")
endif()
message(STATUS "Using LLVM ${llvm_version}")

ask_llvm(${llvm_config} back_ends --targets-built)
list(FILTER back_ends INCLUDE REGEX "^(X86|AArch64)$")
list(TRANSFORM back_ends PREPEND TENLOOM_LLVM_ OUTPUT_VARIABLE TENLOOM_LLVM_DEFINITIONS)
list(TRANSFORM back_ends APPEND codegen)
ask_llvm(${llvm_config} TENLOOM_LLVM_LIBRARIES --link-static --libfiles executionengine runtimedyld passes irreader bitwriter linker ${back_ends})

# LLVM's package does not bring the development links of every library that it names, so those
# are also looked for by their run-time names. Unused ones are dropped by the linker.
ask_llvm(${llvm_config} system_libraries --link-static --system-libs)
ask_llvm(${llvm_config} llvm_library_folder --libdir)
foreach(library IN LISTS system_libraries)
  if(library MATCHES "^-l(z|zstd|tinfo)$")
    set(name ${CMAKE_MATCH_1})
    find_library(TENLOOM_LIB_${name} NAMES ${name} lib${name}.so.1 lib${name}.so.6
                 HINTS ${llvm_library_folder} REQUIRED)
    list(APPEND TENLOOM_LLVM_LIBRARIES ${TENLOOM_LIB_${name}})
  elseif(NOT library MATCHES "xml2")
    list(APPEND TENLOOM_LLVM_LIBRARIES ${library})
  endif()
endforeach()

find_package(Python 3.10 QUIET COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nlohmann_json; print(nlohmann_json.__path__[0])"
  OUTPUT_VARIABLE json_package ERROR_QUIET OUTPUT_STRIP_TRAILING_WHITESPACE)
find_path(json_include nlohmann/json.hpp HINTS ${json_package}/include NO_CACHE)
if(NOT json_include)
  message(FATAL_ERROR "Tenloom needs nlohmann-json: pip install nlohmann-json, or "
                      "apt-get install nlohmann-json3-dev")
endif()
if(NOT json_include IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  set(TENLOOM_JSON_OPTIONS -isystem ${json_include})
endif()
